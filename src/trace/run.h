/* A run directory as a source of events. */
#pragma once

#include "model/source.h"

struct attempt_choice {
    int64_t number;     /* from 1; 0 for the newest */
    const char *launch; /* if set, the newest of this launch */
};

/* Whether the path is for run_open(), and not for an importer. */
bool run_is_at(const char *path);
/* `path` may also be one node's directory, or one file. */
struct source *run_open(const char *path, struct attempt_choice choice, struct error *err);
