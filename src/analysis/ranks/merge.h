/* The beats of all ranks, in time order. It holds one step of each. */
#pragma once

#include "analysis/ranks/lap_reader.h"

struct merge {
    /* A bit for each kind of beat; at first all. Others come as soon as their rank gets to them. */
    uint32_t ordered_kinds;
    struct merge_lane {
        size_t at;
        int64_t lead_ns, device_ahead_ns;
        struct lap_reader laps;
    } * lanes;
    /* A tournament: each place from 1 has the earlier of two, and the last `count` the lanes. */
    int64_t *times_ns;
    uint32_t *members;
    size_t count;
    bool started, is_aligned;
    struct map finish_lines;
};

/* `leads` says roughly how far each member's clock is ahead, and is NULL once they are aligned. */
void merge_open(struct merge *merge, struct team *team, const int64_t *leads,
                enum lap_extent extent);
/* NULL at the end. The beat and its lap are valid until the next call. */
const struct beat *merge_next(struct merge *merge, uint32_t *member);
void merge_close(struct merge *merge);

static inline const struct lap *merge_lap(const struct merge *merge, uint32_t member)
{
    return &merge->lanes[member].laps.lap;
}
