#include "analysis/drift.h"

#include "base/macros.h"

#define PARTS 4

static struct drift_sample lower(struct drift_sample a, struct drift_sample b)
{
    return b.bytes < a.bytes ? b : a;
}

void drift_add(struct drift *drift, struct drift_sample sample)
{
    drift->samples_per_low = MAX(drift->samples_per_low, 1);
    if (drift->count && drift->samples_in_last++ < drift->samples_per_low) {
        drift->lows[drift->count - 1] = lower(drift->lows[drift->count - 1], sample);
        return;
    }
    if (drift->count == DRIFT_LOWS) {
        drift->count /= 2;
        drift->samples_per_low *= 2;
        for (size_t i = 0; i < drift->count; i++)
            drift->lows[i] = lower(drift->lows[2 * i], drift->lows[2 * i + 1]);
    }
    drift->lows[drift->count++] = sample;
    drift->samples_in_last = 1;
}

struct floor {
    double step, bytes;
    int64_t time_ns;
};

/* The lowest that the series ever is again. */
static struct floor floor_from(const struct drift *drift, const struct step_clock *clock, size_t at)
{
    struct drift_sample low = drift->lows[at];
    for (; at < drift->count; at++)
        low.bytes = MIN(low.bytes, drift->lows[at].bytes);
    return (struct floor){step_clock_at(clock, low.time_ns), (double)low.bytes, low.time_ns};
}

/* By steps and not by time, so that a pause of the job is no pause in its growth. */
struct rise drift_find_rise(const struct drift *drift, const struct step_clock *clock,
                            int64_t end_ns)
{
    static const struct rise none;
    /* What comes before the end of the first step is start-up. */
    size_t first = 0;
    while (first < drift->count && clock->count &&
           drift->lows[first].time_ns < clock->ticks[0].end_ns)
        first++;
    if (drift->count - first <= PARTS)
        return none;
    size_t last = drift->count - 1;
    first += (drift->count - first) / 8;
    struct floor from = floor_from(drift, clock, first), to = floor_from(drift, clock, last);
    double steps = to.step - from.step;
    if (steps < PARTS || to.bytes <= from.bytes ||
        step_clock_at(clock, end_ns) - to.step > steps / PARTS)
        return none;
    double rate = (to.bytes - from.bytes) / steps;
    struct floor before = from;
    for (size_t part = 1; part <= PARTS; part++) {
        struct floor after = floor_from(drift, clock, first + (last - first) * part / PARTS);
        if (after.bytes - before.bytes < 0.4 * rate * (after.step - before.step))
            return none;
        before = after;
    }
    return (struct rise){(int64_t)(to.bytes - from.bytes), to.time_ns - from.time_ns,
                         (int64_t)from.step + 1, rate};
}
