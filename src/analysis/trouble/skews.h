/*
 * How far each node's clock is ahead, well enough to tell who failed or fell silent first. It goes
 * by a few collectives of one rank on each node, as a live look cannot read the whole run.
 */
#pragma once

#include "model/source.h"

struct skew {
    int64_t ahead_ns;
    bool is_measured; /* if not, it is a guess from when the ranks began */
};

/* A time of that node, on the clock of the lowest rank. */
static inline int64_t skew_undo(struct skew skew, int64_t time_ns)
{
    return saturating_add(time_ns, -MAX(skew.ahead_ns, -INT64_MAX));
}

/* One for each process, for the caller to free. */
struct skew *skews_estimate(struct source *source);
