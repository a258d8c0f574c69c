/* A run directory as a source of events. */
#pragma once

#include "model/source.h"

struct attempt_choice {
    int64_t number;     /* from 1; 0 for the newest */
    const char *launch; /* if set, the newest of this launch */
};

/* Whether the path is for run_open(), and not for an importer. */
bool run_is_at(const char *path);
/* Whether any directory in it is a run. */
bool run_has_copies_at(const char *path);
/* `path` may also be one node's directory, one file, or hold copies of runs side by side. */
struct source *run_open(const char *path, struct attempt_choice choice, struct error *err);
/* These three take a source that run_open() gave. */
const char *run_path(const struct source *source);
/* Of the files of the attempt's processes. */
int64_t run_bytes(const struct source *source);
/* Adds bytes that change whenever one of the process's files grows, ages, comes or goes. */
void run_describe_files(const struct source *source, const struct process *process,
                        struct buffer *out);
