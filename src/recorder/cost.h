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

static inline void cost_end(enum cost_kind cost, int64_t began_ns)
{
    if (UNLIKELY(began_ns))
        cost_finish_sample(cost, began_ns);
}

/* For a hook that keeps the pair out of its usual way: it passes a call unless one is due. */
static inline bool cost_is_due(enum cost_kind cost)
{
    return UNLIKELY(cost_countdown[cost] <= 1);
}

static inline void cost_pass(enum cost_kind cost)
{
    cost_countdown[cost]--;
}
