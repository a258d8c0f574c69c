/* Times a random sample of the recorder's own work, which stands for all of it. */
#pragma once

#include "base/macros.h"
#include "model/event.h"

extern __thread int32_t cost_countdown[COST_COUNT];

int64_t cost_start_sample(void);
void cost_finish_sample(enum cost_kind cost, int64_t began_ns);
/* Of this process, since it attached. */
int64_t cost_total_ns(enum cost_kind cost);

/* What lies between the two must not hold another such pair. */
static inline int64_t cost_begin(enum cost_kind cost)
{
    return LIKELY(--cost_countdown[cost] > 0) ? 0 : cost_start_sample();
}

/* Counts a call that is not timed, or is false if this one should be. */
static inline bool cost_skip(enum cost_kind cost)
{
    if (UNLIKELY(cost_countdown[cost] <= 1))
        return false;
    cost_countdown[cost]--;
    return true;
}

static inline void cost_end(enum cost_kind cost, int64_t began_ns)
{
    if (UNLIKELY(began_ns))
        cost_finish_sample(cost, began_ns);
}
