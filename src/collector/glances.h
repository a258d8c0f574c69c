/*
 * Looks now and then where the thread that steps is, running or not, so that a finding can name a
 * line. It reads from outside, and the job does nothing for it.
 */
#pragma once

#include "collector/watched.h"
#include "model/step_fold.h"

struct glances {
    struct watched *watched;
    const struct step_fold *fold;
    int64_t due_ns, last_ns, taken_ns, cost_ns;
    struct resting_place {
        uint32_t thread, stack;
        int64_t on_cpu_ns;
    } rest; /* of the last glance, if the thread was not running then */
};

/* Borrows both. */
void glances_init(struct glances *glances, struct watched *watched, const struct step_fold *fold);
/* If one is due. Just after a drain, so that the fold says what the thread is doing. */
void glances_take(struct glances *glances, int64_t now_ns);
