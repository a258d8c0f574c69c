/* Machines that have one host name, which analyses would take for one node with one clock. */
#pragma once

#include "model/source.h"

/* Adds its boot id to the host name of each such process and machine, with a note. */
void namesakes_tell_apart(struct source *source);

/* The name that the machine itself goes by. */
static inline struct text namesake_plain_name(const char *host)
{
    return (struct text){host, strcspn(host, NAMESAKE_MARK)};
}
