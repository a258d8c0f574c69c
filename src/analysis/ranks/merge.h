/*
 * The beats of all ranks, in time order as far as the caller needs it. It holds one step of each.
 * Going from rank to rank at every beat misses the cache thousands of times a step, so a rank runs
 * on for as long as its beats need not wait for their turn.
 */
#pragma once

#include "analysis/ranks/calls.h"
#include "analysis/ranks/lap_reader.h"

struct merge_rules {
    enum lap_extent extent;
    struct lap_choice choice;
    /* False if the beat must come after all earlier beats of the other ranks. */
    bool (*may_come_early)(void *context, uint32_t member, const struct beat *beat);
    void *context;
    /* Roughly how far each member's clock is ahead; NULL once they are aligned. */
    const int64_t *leads_ns;
};

struct merge {
    struct merge_rules rules;
    struct merge_lane {
        size_t at;
        int64_t lead_ns, device_ahead_ns;
        bool is_woken, has_ended;
        struct lap_reader laps;
    } * lanes;
    size_t count;
    uint32_t running; /* NO_MEMBER before the first beat */
    /* A tournament: each place from 1 has the earlier of two, and the last `count` the lanes. */
    int64_t *times_ns;
    uint32_t *members;
    uint32_t *woken; /* a ring */
    size_t first_woken, woken_count;
    struct map finish_lines;
};

void merge_open(struct merge *merge, struct team *team, struct merge_rules rules);
/* NULL at the end. The beat and its lap are valid until the next call. */
const struct beat *merge_next(struct merge *merge, uint32_t *member);
/* Asks again whether the next beats of the call's members may come early. */
void merge_wake(struct merge *merge, const struct call *call);
void merge_close(struct merge *merge);

static inline const struct lap *merge_lap(const struct merge *merge, uint32_t member)
{
    return &merge->lanes[member].laps.lap;
}

/* At most how far the member's beat is ahead of its turn. */
static inline int64_t merge_earliness_ns(const struct merge *merge, uint32_t member,
                                         const struct beat *beat)
{
    return saturating_add(beat->time_ns - merge->lanes[member].lead_ns, -merge->times_ns[1]);
}
