/* The clock that stamps records. The collector chooses it, and turns it into nanoseconds. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

static inline uint64_t ticks_now(bool cycle_counter)
{
#if defined(__x86_64__)
    if (LIKELY(cycle_counter))
        return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    if (LIKELY(cycle_counter)) {
        uint64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    (void)cycle_counter;
    return (uint64_t)clock_ns(CLOCK_MONOTONIC);
}

/* Keeps the next reading from being taken before all threads see what this one has stored. */
static inline void ticks_fence(void)
{
#if defined(__x86_64__)
    __asm__ volatile("mfence; lfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dsb ish; isb" ::: "memory");
#endif
}

/* Whether the kernel keeps its own time by the cycle counter, and STEPTRACE_CLOCK allows it. */
bool ticks_cycle_counter_is_stable(void);
