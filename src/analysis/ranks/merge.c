#include "analysis/ranks/merge.h"

#include <stdlib.h>

#include "analysis/ranks/finish_lines.h"
#include "base/progress_bar.h"

#define HAS_ENDED INT64_MAX

static bool next_lap(struct merge *merge, struct merge_lane *lane)
{
    int64_t unread = lane->laps.offset;
    lane->at = 0;
    if (!lap_reader_next(&lane->laps))
        return false;
    if (lane->laps.offset != unread)
        progress_bar_advance(lane->laps.offset - unread);
    if (merge->is_aligned && lane->laps.lap.is_on_device)
        finish_lines_align(&merge->finish_lines, &lane->laps.lap, &lane->device_ahead_ns);
    return true;
}

static const struct beat *beat_of(const struct merge_lane *lane)
{
    return &lane->laps.lap.beats[lane->at];
}

/* Which of two is earlier cannot be predicted, so there is no branch on it. */
static void enter(struct merge *merge, struct contender best)
{
    size_t place = merge->count + best.member;
    for (; place > 1; place /= 2) {
        merge->tree[place] = best;
        struct contender other = merge->tree[place ^ 1];
        size_t loses = -(size_t)(other.time_ns < best.time_ns);
        best.member ^= (best.member ^ other.member) & loses;
        best.time_ns = MIN(best.time_ns, other.time_ns);
    }
    merge->tree[1] = best;
}

void merge_open(struct merge *merge, struct team *team, const int64_t *leads)
{
    *merge = (struct merge){UINT32_MAX, xcalloc(team->count, sizeof *merge->lanes),
                            xcalloc(2 * team->count + 2, sizeof *merge->tree), team->count,
                            .is_aligned = !leads};
    int64_t bytes = 0;
    for (uint32_t member = 0; member < team->count; member++) {
        struct lap_reader *laps = &merge->lanes[member].laps;
        lap_reader_open(laps, team, member);
        bytes += laps->end - laps->offset;
    }
    progress_bar_begin(leads ? "Aligning clocks" : "Comparing ranks", bytes);
    for (size_t place = 0; place < 2 * team->count + 2; place++)
        merge->tree[place].time_ns = HAS_ENDED;
    for (uint32_t member = 0; member < team->count; member++) {
        struct merge_lane *lane = &merge->lanes[member];
        lane->lead_ns = leads ? leads[member] : 0;
        if (next_lap(merge, lane))
            enter(merge, (struct contender){beat_of(lane)->time_ns - lane->lead_ns, member});
    }
}

const struct beat *merge_next(struct merge *merge, uint32_t *member)
{
    const struct contender *best = &merge->tree[1];
    if (merge->started && best->time_ns != HAS_ENDED) {
        struct merge_lane *lane = &merge->lanes[best->member];
        if (++lane->at == lane->laps.lap.count && !next_lap(merge, lane))
            enter(merge, (struct contender){HAS_ENDED, best->member});
        else if (merge->ordered_kinds & 1U << beat_of(lane)->kind)
            enter(merge, (struct contender){beat_of(lane)->time_ns - lane->lead_ns, best->member});
    }
    merge->started = true;
    *member = (uint32_t)best->member;
    return best->time_ns == HAS_ENDED ? NULL : beat_of(&merge->lanes[*member]);
}

void merge_close(struct merge *merge)
{
    progress_bar_end();
    for (size_t i = 0; i < merge->count; i++)
        lap_reader_close(&merge->lanes[i].laps);
    free(merge->lanes);
    free(merge->tree);
    map_free(&merge->finish_lines);
}
