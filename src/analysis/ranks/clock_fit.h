/* How far one node's clock is ahead of another's, from the calls that they share. Zeroed is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLOCK_KNOTS 17
#define UNBOUNDED (INT64_MAX / 4)

/* No member finishes before all have issued, which bounds the offset. They finish about together.
 */
struct clock_sighting {
    int64_t time_ns, offset_ns;
    int64_t below_ns, above_ns; /* how far the truth can lie from `offset_ns`, or UNBOUNDED */
};

struct clock_sightings {
    struct clock_sighting *items; /* in time order, each the best of `stride` calls */
    size_t count, stride, in_last;
    int64_t calls;
};

/* Straight lines between evenly spaced knots, and on beyond the ends. */
struct clock_curve {
    int64_t begin_ns, end_ns;
    int64_t offsets_ns[CLOCK_KNOTS];
    int64_t error_ns; /* -1 if the calls give no bound */
};

void clock_sightings_add(struct clock_sightings *sightings, struct clock_sighting sighting);
/* There must be at least one sighting. */
struct clock_curve clock_fit(const struct clock_sightings *sightings);
int64_t clock_curve_at(const struct clock_curve *curve, int64_t time_ns);
/* From a clock that is so far `ahead` to the one that it is ahead of. */
int64_t clock_curve_correct(const struct clock_curve *ahead, int64_t ns);
int64_t clock_curve_knot(const struct clock_curve *curve, size_t index);
