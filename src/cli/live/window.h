/* The newest part of a run, as a source of its own. Analyses that ask for all get only this. */
#pragma once

#include "model/source.h"

struct window {
    struct source source; /* source_close() leaves `run` open */
    struct source *run;
    int64_t first_step, length_ns;
    int64_t *from_ns; /* by process, on its own clock; INT64_MAX for one that ended before */
    const _Atomic bool *is_cut; /* then every cursor ends */

    /* Memory can be followed only from a file's start, and so reaches further back. */
    bool has_whole_files;
    int64_t first_step_read; /* since this was set to NO_STEP: the latest of the ranks' first */
};

/* `length_ns` must be enough to reach `first_step`. */
struct window *window_open(struct source *run, int64_t first_step, int64_t length_ns,
                           const _Atomic bool *is_cut);
/* All that is in the file with this time, and in later ones. */
struct selection window_whole_files(int64_t from_ns);
int64_t window_last_work_ns(const struct process *process);
