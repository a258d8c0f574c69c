/* The beats of all ranks, in time order. It holds one step of each. */
#pragma once

#include "analysis/ranks/laps.h"

struct merge {
    struct merge_lane {
        struct laps laps;
        size_t at;
        int64_t lead_ns, device_ahead_ns;
    } * lanes;
    uint32_t *heap;
    size_t count, heap_size;
    bool started, is_aligned;
    struct map finish_lines;
};

/* `leads` says roughly how far each member's clock is ahead, and is NULL once they are aligned. */
void merge_open(struct merge *merge, struct team *team, const int64_t *leads);
/* NULL at the end. The beat and its lap are valid until the next call. */
const struct beat *merge_next(struct merge *merge, uint32_t *member);
void merge_close(struct merge *merge);

static inline const struct lap *merge_lap(const struct merge *merge, uint32_t member)
{
    return &merge->lanes[member].laps.lap;
}
