/* The part of a ring through which a running process is steered, and says how it stands. */
#pragma once

#include <stdatomic.h>

#include "model/event.h"

/* What can be switched while a process runs. The collector takes those from sampling on. */
enum control_source {
    SOURCE_AUTO,
    SOURCE_MEMORY,
    SOURCE_GC,
    SOURCE_FUNCTIONS,
    SOURCE_OSRT,
    SOURCE_SAMPLING,
    SOURCE_COUNTERS,
    SOURCE_DEVICE_COUNTERS,
    SOURCE_COUNT
};

enum window_state { WINDOW_NONE, WINDOW_WAITING, WINDOW_OPEN, WINDOW_STATE_COUNT };

/* Times are on the monotonic clock. */
struct control_words {
    /* The process has no thread of ours, so its hooks look at this. It clears it. */
    _Alignas(64) _Atomic uint32_t bell;
    _Atomic uint32_t sources_off; /* a bit for each control_source */
    _Atomic uintptr_t soloist;    /* see ring/solo.h */
    _Atomic uint32_t may_fold;    /* its small tensors; the process may clear it */

    /* From the collector: the latest order. */
    _Atomic uint32_t order_version; /* odd while it changes */
    _Atomic uint32_t stops;         /* how many orders so far were to stop */
    _Atomic uint32_t order_level;   /* LEVEL_STEP for no window */
    _Atomic int64_t order_first_step, order_steps, order_ns; /* 0 where there is no such bound */

    /* From the process. */
    _Alignas(64) _Atomic uint32_t heeded_version;
    _Atomic uint32_t level;  /* LEVEL_STEP while detail is off */
    _Atomic uint32_t window; /* the state of the ordered one */
    _Atomic int64_t steps_left, until_ns;
    _Atomic int64_t auto_period;
    _Atomic int64_t wake_ns; /* when it wants the bell rung; 0 for never */
    _Atomic uint64_t cost_ns[COST_COUNT];
};
