/* Which step a rank had reached at a given time, in bounded memory. Zeroed is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define STEP_CLOCK_TICKS 512

struct step_clock {
    struct step_tick {
        int64_t end_ns, step;
    } ticks[STEP_CLOCK_TICKS];
    size_t count;
    int64_t stride;
};

/* Steps must come in order. */
void step_clock_add(struct step_clock *clock, int64_t step, int64_t end_ns);
/* Steps ended by then, with a fraction. It stands still before the first and after the last. */
double step_clock_at(const struct step_clock *clock, int64_t time_ns);
