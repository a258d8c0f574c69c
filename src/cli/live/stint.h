/* Keeps recurring work to a share of a core. Times are on CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>

struct stint {
    int64_t begin_ns, cpu_ns;
};

struct stint stint_begin(void);
/*
 * When the work may be done again. `due_ns` is the last answer, or 0. A little unused time is saved
 * up, so a young run gets quick answers. A `duty` of 0 is no limit.
 */
int64_t stint_next_ns(struct stint stint, double duty, int64_t due_ns);
/* Urgent work may come so much earlier. Later work makes up for it. */
int64_t stint_leeway_ns(double duty);
