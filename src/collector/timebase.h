/* Turns ticks into nanoseconds since the epoch, which never jump while a collector runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct anchor {
    uint64_t ticks;
    int64_t ns;
};

struct timebase {
    bool cycle_counter;
    int64_t epoch_offset_ns; /* of the monotonic clock, fixed at the start */
    struct anchor older, newer, now;
    double ns_per_tick;
};

void timebase_init(struct timebase *timebase, bool cycle_counter);
/* Reads both clocks into `now`. */
void timebase_advance(struct timebase *timebase);

/* For ticks near `now`. */
static inline int64_t timebase_ns(const struct timebase *timebase, uint64_t ticks)
{
    double ahead = (double)(int64_t)(ticks - timebase->now.ticks) * timebase->ns_per_tick;
    /* Ticks come from the job, and may be anything. */
    if (ahead < -(double)timebase->now.ns / 2 || ahead > 1e12)
        ahead = 0;
    return timebase->now.ns + (int64_t)ahead;
}
