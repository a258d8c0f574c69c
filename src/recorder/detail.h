/* When operators are on. That is a function of the step number, so that ranks need not talk. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

extern _Atomic bool detail_on;

/* Whether any step of this run can be detailed. */
bool detail_is_possible(void);
bool detail_is_wanted(int64_t step);
/* By the user, and not only by the schedule. */
bool detail_is_asked_for(int64_t step);
/* For a process that counts no steps. */
bool detail_is_always_wanted(void);
/* The probe that records operators offers its switch, which is then set at once. */
void detail_offer(void (*set_operators)(bool on));
/* One caller at a time. */
void detail_switch(bool on);
/* Overrides the schedule from now on. For benchmarks. */
void detail_force(bool on);

static inline bool detail_is_on(void)
{
    return atomic_load_explicit(&detail_on, memory_order_relaxed);
}
