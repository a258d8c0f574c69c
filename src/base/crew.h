/* Shares out tasks among forked workers, so that nothing they use need be thread-safe. */
#pragma once

#include "base/tape.h"

#define MAX_CREW 64
/* Less work is not worth a fork. */
#define CREW_PATIENCE_NS (50 * NS_PER_MS)

struct crew;

/* Where a task's result lies. `mark` is what the task returned. */
struct crew_result {
    size_t tape;
    int64_t begin, mark, end;
    bool is_whole;
};

struct crew_job {
    const char *label; /* of the progress bar */
    size_t task_count, workers;
    int64_t patience_ns; /* it works alone for so long */
    struct tape *tapes;  /* MAX_CREW of them */
    /* Only what it adds to the tape is sure to last. */
    int64_t (*do_task)(void *context, size_t task, struct tape *tape, struct crew *crew);
    void *context;
};

/* Gives every task's result, for the caller to free. What a worker fails to do is done here. */
struct crew_result *crew_run(const struct crew_job *job);
/* How far the task is. Workers may be forked in here, and begin other tasks. */
void crew_tell(void *crew, double share);
