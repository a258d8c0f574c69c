/* Slurm's short way to list hosts, as in "login,gpu[01-04,07]" or "rack[1-2]n[1-8]". */
#pragma once

#include "base/table.h"

/* Adds the names in order. False if the list makes no sense, or has over a million. */
bool host_list_expand(const char *list, struct table *names);
