/* Finds a steady rise in a noisy, sampled series, from its lows. Zeroed is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DRIFT_LOWS 64

struct drift_sample {
    int64_t time_ns, step, bytes;
};

struct drift {
    struct drift_sample lows[DRIFT_LOWS];
    size_t count;
    int64_t samples_per_low, samples_in_last;
};

void drift_add(struct drift *drift, struct drift_sample sample);
/* Whether it rose through each quarter, and was still rising at `end_ns`. Gives the two ends. */
bool drift_find_rise(const struct drift *drift, int64_t end_ns, struct drift_sample *from,
                     struct drift_sample *to);
