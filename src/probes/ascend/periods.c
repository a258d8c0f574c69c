#include "probes/ascend/periods.h"

#include <stdatomic.h>
#include <stddef.h>

#include "base/clock.h"

#define KEPT 256

/* The even ones are windows. mspti's links rise with every launch. */
static struct period {
    _Atomic int64_t from_ns;
    uint32_t linked_as; /* its number plus one, once the links are its own */
    uint64_t first_link, last_link;
} periods[KEPT];
static _Atomic uint32_t count;

bool periods_are_on(void)
{
    return count % 2;
}

uint32_t periods_count(void)
{
    return count;
}

void periods_switch(bool on)
{
    if (on == periods_are_on())
        return;
    periods[count % KEPT].from_ns = clock_ns(CLOCK_MONOTONIC);
    count++;
}

int64_t periods_last_switch_ns(void)
{
    return periods[(count - 1) % KEPT].from_ns;
}

/* Half of them, so that none is written while it is read. */
static uint32_t oldest_of(uint32_t end)
{
    return (end - MIN(end, KEPT / 2)) & ~1U;
}

/* An absurd time falls in the oldest, a window, so that the collector gets to flag it. */
static uint32_t period_at(int64_t ns)
{
    uint32_t end = count, number = end - !!end;
    while (number > oldest_of(end) && periods[number % KEPT].from_ns > ns)
        number--;
    return number;
}

bool periods_want_call(int64_t begin_ns, uint64_t link)
{
    uint32_t number = period_at(begin_ns);
    struct period *period = &periods[number % KEPT];
    if (link) {
        bool is_first = period->linked_as != number + 1;
        period->first_link = is_first ? link : MIN(period->first_link, link);
        period->last_link = is_first ? link : MAX(period->last_link, link);
        period->linked_as = number + 1;
    }
    return number % 2 == 0;
}

bool periods_want_task(int64_t begin_ns, uint64_t link)
{
    uint32_t end = count;
    for (uint32_t number = end; number-- > oldest_of(end);) {
        const struct period *period = &periods[number % KEPT];
        if (period->linked_as == number + 1 && link >= period->first_link &&
            link <= period->last_link)
            return number % 2 == 0;
    }
    return period_at(begin_ns) % 2 == 0;
}
