/* A result file that appears whole or not at all. "-", pipes and devices are written directly. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct output {
    struct buffer pending;                /* add to this, then call output_drain() */
    char *path, *target, *temporary_path; /* the last two are NULL if it is written directly */
    bool is_named;                        /* `temporary_path` exists */
    int fd, write_errno;
};

int output_open(struct output *output, const char *path, struct error *err);
/* Writes `pending` once it is large. A failure shows in output_commit(). */
void output_drain(struct output *output);
int output_commit(struct output *output, struct error *err);
/* Removes what was not committed. */
void output_close(struct output *output);
