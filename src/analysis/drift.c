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

static double slope(struct drift_sample from, struct drift_sample to)
{
    return (double)(to.bytes - from.bytes) / (double)MAX(to.time_ns - from.time_ns, 1);
}

bool drift_find_rise(const struct drift *drift, int64_t end_ns, struct drift_sample *from,
                     struct drift_sample *to)
{
    if (drift->count <= PARTS)
        return false;
    /* The lowest that the series ever is again, at five points from warm-up's end to the last. */
    struct drift_sample floors[PARTS + 1];
    size_t first = drift->count / 8, last = drift->count - 1;
    for (size_t part = 0; part <= PARTS; part++) {
        size_t at = first + (last - first) * part / PARTS;
        floors[part] = drift->lows[at];
        for (size_t later = at; later <= last; later++)
            floors[part].bytes = MIN(floors[part].bytes, drift->lows[later].bytes);
    }
    *from = floors[0];
    *to = floors[PARTS];
    for (size_t part = 0; part < PARTS; part++)
        if (slope(floors[part], floors[part + 1]) <= 0.4 * slope(*from, *to))
            return false;
    return end_ns - to->time_ns <= (to->time_ns - from->time_ns) / PARTS;
}
