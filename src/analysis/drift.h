/* Finds a steady rise in a noisy, sampled series, from its lows. Zeroed is empty. */
#pragma once

#include <stdbool.h>

#include "analysis/step_clock.h"

#define DRIFT_LOWS 64

struct drift_sample {
    int64_t time_ns, bytes;
};

struct drift {
    struct drift_sample lows[DRIFT_LOWS];
    size_t count;
    int64_t samples_per_low, samples_in_last;
};

void drift_add(struct drift *drift, struct drift_sample sample);
struct rise {
    int64_t bytes, ns, first_step;
    double bytes_per_step;
};

/* Empty unless it rose through each quarter of its steps, and was still rising at `end_ns`. */
struct rise drift_find_rise(const struct drift *drift, const struct step_clock *clock,
                            int64_t end_ns);
