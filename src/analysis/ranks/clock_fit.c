#include "analysis/ranks/clock_fit.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/quantile.h"
#include "model/event.h"

#define MAX_SIGHTINGS 512
/* A clock's rate is taken to hold for so long. */
#define STEADY_NS (600 * NS_PER_SECOND)
#define FEWEST_FOR_A_RATE 8
/* The kernel steers a clock by at most half of this. */
#define LARGEST_RATE 1e-3

static int64_t width(const struct clock_sighting *sighting)
{
    return sighting->below_ns + sighting->above_ns;
}

static struct clock_sighting best_of(struct clock_sighting a, struct clock_sighting b)
{
    return width(&b) < width(&a) ? b : a;
}

void clock_sightings_add(struct clock_sightings *sightings, struct clock_sighting sighting)
{
    if (!sightings->calls++)
        *sightings = (struct clock_sightings){xcalloc(MAX_SIGHTINGS, sizeof sighting), .stride = 1,
                                              .calls = 1};
    struct clock_sighting *items = sightings->items;
    if (sightings->count && sightings->in_last < sightings->stride) {
        items[sightings->count - 1] = best_of(items[sightings->count - 1], sighting);
        sightings->in_last++;
        return;
    }
    if (sightings->count == MAX_SIGHTINGS) {
        for (size_t i = 0; i < MAX_SIGHTINGS / 2; i++)
            items[i] = best_of(items[2 * i], items[2 * i + 1]);
        sightings->count /= 2;
        sightings->stride *= 2;
    }
    items[sightings->count++] = sighting;
    sightings->in_last = 1;
}

struct line {
    int64_t time_ns, offset_ns;
    double rate;
    int64_t error_ns;
};

static int64_t line_at(const struct line *line, int64_t time_ns)
{
    return line->offset_ns + (int64_t)(line->rate * (double)(time_ns - line->time_ns));
}

/* Medians throughout, as a member that is preempted finishes far later than the rest. */
static struct line fit_line(const struct clock_sighting *items, size_t count)
{
    struct line line = {items[count / 2].time_ns, items[count / 2].offset_ns};
    double values[MAX_SIGHTINGS];
    size_t half = count / 2, rates = 0;
    for (size_t i = 0; count >= FEWEST_FOR_A_RATE && i < half; i++)
        if (items[i + half].time_ns > items[i].time_ns)
            values[rates++] = (double)(items[i + half].offset_ns - items[i].offset_ns) /
                              (double)(items[i + half].time_ns - items[i].time_ns);
    line.rate = quantile(values, rates, 0.5);
    line.rate = MAX(MIN(line.rate, LARGEST_RATE), -LARGEST_RATE);

    int64_t lowest = -UNBOUNDED, highest = UNBOUNDED;
    for (size_t i = 0; i < count; i++) {
        int64_t residual = items[i].offset_ns - line_at(&line, items[i].time_ns);
        values[i] = (double)residual;
        if (items[i].below_ns != UNBOUNDED)
            lowest = MAX(lowest, residual - items[i].below_ns);
        if (items[i].above_ns != UNBOUNDED)
            highest = MIN(highest, residual + items[i].above_ns);
    }
    int64_t shift = (int64_t)quantile(values, count, 0.5);
    shift = lowest > highest ? lowest / 2 + highest / 2 : MAX(MIN(shift, highest), lowest);
    line.offset_ns += shift;
    bool bounded = lowest > -UNBOUNDED && highest < UNBOUNDED;
    line.error_ns = bounded ? MAX(llabs(shift - lowest), llabs(highest - shift)) : -1;
    return line;
}

int64_t clock_curve_knot(const struct clock_curve *curve, size_t index)
{
    return curve->begin_ns + (curve->end_ns - curve->begin_ns) / (CLOCK_KNOTS - 1) * (int64_t)index;
}

struct clock_curve clock_fit(const struct clock_sightings *sightings)
{
    const struct clock_sighting *items = sightings->items;
    size_t count = sightings->count;
    struct clock_curve curve = {items[0].time_ns, MAX(items[count - 1].time_ns, items[0].time_ns)};
    int64_t reach_ns = MAX((curve.end_ns - curve.begin_ns) / (CLOCK_KNOTS - 1), STEADY_NS);
    struct line line = {0};
    for (size_t knot = 0, fitted_first = 0, fitted_end = 0; knot < CLOCK_KNOTS; knot++) {
        int64_t time_ns = clock_curve_knot(&curve, knot);
        size_t first = 0, end = count;
        while (end - first > FEWEST_FOR_A_RATE && items[first].time_ns < time_ns - reach_ns)
            first++;
        while (end - first > FEWEST_FOR_A_RATE && items[end - 1].time_ns > time_ns + reach_ns)
            end--;
        if (first != fitted_first || end != fitted_end)
            line = fit_line(items + first, end - first);
        fitted_first = first;
        fitted_end = end;
        curve.offsets_ns[knot] = line_at(&line, time_ns);
        curve.error_ns =
            line.error_ns < 0 || curve.error_ns < 0 ? -1 : MAX(curve.error_ns, line.error_ns);
    }
    return curve;
}

int64_t clock_curve_at(const struct clock_curve *curve, int64_t time_ns)
{
    int64_t spacing_ns = (curve->end_ns - curve->begin_ns) / (CLOCK_KNOTS - 1);
    if (!spacing_ns)
        return curve->offsets_ns[0];
    size_t knot = (size_t)MIN(MAX((time_ns - curve->begin_ns) / spacing_ns, 0), CLOCK_KNOTS - 2);
    double rate =
        (double)(curve->offsets_ns[knot + 1] - curve->offsets_ns[knot]) / (double)spacing_ns;
    rate = MAX(MIN(rate, 0.5), -0.5); /* times must keep their order */
    return curve->offsets_ns[knot] +
           (int64_t)(rate * (double)(time_ns - clock_curve_knot(curve, knot)));
}

int64_t clock_curve_correct(const struct clock_curve *ahead, int64_t ns)
{
    int64_t roughly_ns = ns - ahead->offsets_ns[CLOCK_KNOTS / 2];
    int64_t exactly_ns = ns - clock_curve_at(ahead, ns - clock_curve_at(ahead, roughly_ns));
    return time_is_plausible(exactly_ns) ? exactly_ns : ns;
}
