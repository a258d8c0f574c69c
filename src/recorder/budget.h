/* Which steps level auto details, given what they cost; docs/recording/control.md has the rules. */
#pragma once

#include "recorder/anomaly.h"

enum step_use_of_detail { NOT_DETAILED, DETAILED_BY_AUTO, DETAILED_ON_REQUEST };

/* Zeroed with `share` is new. */
struct budget {
    double share;
    struct anomaly_watch watch;
    double cost; /* of detailing a step, in usual steps */
    int64_t costs_measured;
    double credit_ns; /* earned, less spent */
    int64_t anomaly_steps_left, calm_steps_left;
};

/* Takes each step after the first. `cost_ns` is what its detail cost. */
void budget_take_step(struct budget *budget, enum step_use_of_detail use, int64_t ns,
                      int64_t cost_ns);
/* Each period divides all longer ones, so ranks with different costs still share steps. */
int64_t budget_period(const struct budget *budget);
/* `ordinal` counts from 1, wherever the steps' numbers start. */
bool budget_schedules(const struct budget *budget, int64_t step, int64_t ordinal);

static inline bool budget_follows_anomaly(const struct budget *budget)
{
    return budget->anomaly_steps_left > 0;
}
