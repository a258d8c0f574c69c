#include "cli/live/stint.h"

#include "base/clock.h"

#define SAVED_NS (500 * NS_PER_MS)
/* Waiting for a core or a disk counts for this much less than work. */
#define WAITING_DISCOUNT 10

struct stint stint_begin(void)
{
    return (struct stint){clock_ns(CLOCK_MONOTONIC), clock_ns(CLOCK_THREAD_CPUTIME_ID)};
}

int64_t stint_leeway_ns(double duty)
{
    return duty > 0 ? (int64_t)((double)SAVED_NS / duty) : 0;
}

int64_t stint_next_ns(struct stint stint, double duty, int64_t due_ns)
{
    if (duty <= 0)
        return 0;
    struct stint now = stint_begin();
    int64_t cost_ns =
        MAX(now.cpu_ns - stint.cpu_ns, (now.begin_ns - stint.begin_ns) / WAITING_DISCOUNT);
    int64_t saved_from_ns = stint.begin_ns - stint_leeway_ns(duty);
    return (due_ns ? MAX(due_ns, saved_from_ns) : saved_from_ns) +
           (int64_t)((double)cost_ns / duty);
}
