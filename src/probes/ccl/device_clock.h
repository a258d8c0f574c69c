/*
 * Maps a device's times onto ours without synchronising. Each time is known to lie between two
 * readings of our clock, and the offset moves only as far as it must to fit them. So it closes in
 * on the truth, and follows a drift.
 */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct device_clock {
    int64_t offset_ns;
    bool is_set;
};

static inline int64_t device_clock_map(struct device_clock *clock, int64_t device_ns,
                                       int64_t not_before_ns, int64_t not_after_ns)
{
    int64_t ns = clock->is_set ? saturating_add(device_ns, clock->offset_ns) : not_before_ns;
    ns = MIN(MAX(ns, not_before_ns), not_after_ns);
    *clock = (struct device_clock){ns - device_ns, true};
    return ns;
}
