#include "analysis/step_clock.h"

#include "base/macros.h"

void step_clock_add(struct step_clock *clock, int64_t step, int64_t end_ns)
{
    if (clock->count == STEP_CLOCK_TICKS) {
        clock->count /= 2;
        clock->stride = MAX(clock->stride, 1) * 2;
        for (size_t i = 1; i < clock->count; i++)
            clock->ticks[i] = clock->ticks[2 * i];
    }
    /* The last tick is always the latest step, and stays once it is a stride from its neighbour. */
    struct step_tick *next = &clock->ticks[clock->count];
    if (clock->count >= 2 && next[-1].step - next[-2].step < clock->stride)
        next--;
    else
        clock->count++;
    *next = (struct step_tick){end_ns, step};
}

double step_clock_at(const struct step_clock *clock, int64_t time_ns)
{
    if (!clock->count)
        return 0;
    const struct step_tick *after = clock->ticks, *last = &clock->ticks[clock->count - 1];
    while (after < last && after->end_ns < time_ns)
        after++;
    if (after == clock->ticks || after->end_ns <= time_ns)
        return (double)after->step;
    double part = (double)(time_ns - after[-1].end_ns) / (double)(after->end_ns - after[-1].end_ns);
    return (double)after[-1].step + part * (double)(after->step - after[-1].step);
}
