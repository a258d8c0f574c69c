/* Which steps stay whole when a file's steps are summed up. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "model/source.h"

struct plan {
    int64_t stride;
    struct map notable;    /* steps that stay for their own sake */
    struct map open_spans; /* at the end: slot to begin time */
    int64_t failure_ns;    /* of the last failed allocation */
};

/* Reads the cursor to its end. */
void plan_make(struct plan *plan, struct cursor *cursor, const struct process *process,
               int64_t stride);
void plan_free(struct plan *plan);
bool plan_keeps_whole(const struct plan *plan, int64_t step);

/*
 * One in each run of `stride` numbers, a power of two. It depends on the number alone, so all ranks
 * keep the same steps, and those of a longer stride are among those of a shorter. Its place in the
 * run varies, so that it does not beat with a job's own periods.
 */
bool plan_samples(int64_t number, int64_t stride);
