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
static void enter(struct merge *merge, uint32_t member, int64_t time_ns)
{
    int64_t *times_ns = merge->times_ns;
    uint32_t *members = merge->members;
    for (size_t place = merge->count + member; place > 1; place /= 2) {
        times_ns[place] = time_ns;
        members[place] = member;
        int64_t other_ns = times_ns[place ^ 1];
        member = members[place ^ (other_ns < time_ns)];
        time_ns = MIN(time_ns, other_ns);
    }
    times_ns[1] = time_ns;
    members[1] = member;
}

void merge_open(struct merge *merge, struct team *team, const int64_t *leads,
                enum lap_extent extent)
{
    size_t places = 2 * team->count + 2;
    *merge = (struct merge){UINT32_MAX,
                            xcalloc(team->count, sizeof *merge->lanes),
                            xcalloc(places, sizeof *merge->times_ns),
                            xcalloc(places, sizeof *merge->members),
                            team->count,
                            .is_aligned = !leads};
    int64_t bytes = 0;
    for (uint32_t member = 0; member < team->count; member++) {
        struct lap_reader *laps = &merge->lanes[member].laps;
        lap_reader_open(laps, team, member);
        laps->extent = extent;
        bytes += laps->end - laps->offset;
    }
    progress_bar_begin(leads ? "Aligning clocks" : "Comparing ranks", bytes);
    for (size_t place = 0; place < places; place++)
        merge->times_ns[place] = HAS_ENDED;
    for (uint32_t member = 0; member < team->count; member++) {
        struct merge_lane *lane = &merge->lanes[member];
        lane->lead_ns = leads ? leads[member] : 0;
        if (next_lap(merge, lane))
            enter(merge, member, beat_of(lane)->time_ns - lane->lead_ns);
    }
}

const struct beat *merge_next(struct merge *merge, uint32_t *member)
{
    if (merge->started && merge->times_ns[1] != HAS_ENDED) {
        struct merge_lane *lane = &merge->lanes[merge->members[1]];
        if (++lane->at == lane->laps.lap.count && !next_lap(merge, lane))
            enter(merge, merge->members[1], HAS_ENDED);
        else if (merge->ordered_kinds & 1U << beat_of(lane)->kind)
            enter(merge, merge->members[1], beat_of(lane)->time_ns - lane->lead_ns);
    }
    merge->started = true;
    *member = merge->members[1];
    return merge->times_ns[1] == HAS_ENDED ? NULL : beat_of(&merge->lanes[*member]);
}

void merge_close(struct merge *merge)
{
    progress_bar_end();
    for (size_t i = 0; i < merge->count; i++)
        lap_reader_close(&merge->lanes[i].laps);
    free(merge->lanes);
    free(merge->times_ns);
    free(merge->members);
    map_free(&merge->finish_lines);
}
