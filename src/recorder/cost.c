#include "recorder/cost.h"

#include "base/clock.h"
#include "recorder/recorder.h"

/* Longer than this, the thread has most likely lost its CPU. */
#define LONGEST_SAMPLE_NS (20 * NS_PER_US)

/* One detailed step has to be enough to tell its cost. */
static const int32_t calls_per_sample[COST_COUNT] = {[COST_ALWAYS] = 128, [COST_DETAIL] = 32};
/*
 * The whole cost over the part that can be timed from here, by the benchmark's paired steps. The
 * rest is the way into the hooks, PyTorch's work to call them, and the caches that they disturb.
 */
static const int64_t whole_over_timed[COST_COUNT] = {[COST_ALWAYS] = 2, [COST_DETAIL] = 8};

__thread int32_t cost_countdown[COST_COUNT];
static __thread int64_t clock_cost_ns;

int64_t cost_start_sample(void)
{
    clock_ns(CLOCK_MONOTONIC); /* to warm it */
    int64_t before_ns = clock_ns(CLOCK_MONOTONIC), now_ns = clock_ns(CLOCK_MONOTONIC);
    clock_cost_ns = now_ns - before_ns;
    return now_ns;
}

void cost_finish_sample(enum cost_kind cost, int64_t began_ns)
{
    int64_t ns = clock_ns(CLOCK_MONOTONIC) - began_ns - clock_cost_ns;
    /* A thread's first call finds the count at 0. It sets the thread up, and is like no other. */
    bool is_first = cost_countdown[cost] < 0;
    /* At random, or the samples could keep time with the job's loop. */
    uint64_t random = (uint64_t)began_ns * 0x9e3779b97f4a7c15ULL >> 33;
    cost_countdown[cost] = 1 + (int32_t)(random % (uint64_t)(2 * calls_per_sample[cost] - 1));
    struct ring *ring = recorder_attachment->ring;
    if (ring && !is_first && ns > 0 && ns < LONGEST_SAMPLE_NS)
        ring->control.cost_ns[cost] +=
            (uint64_t)(ns * calls_per_sample[cost] * whole_over_timed[cost]);
}

int64_t cost_total_ns(enum cost_kind cost)
{
    struct ring *ring = recorder_attachment->ring;
    return ring ? (int64_t)ring->control.cost_ns[cost] : 0;
}
