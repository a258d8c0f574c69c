#include "analysis/ranks/merge.h"

#include <stdlib.h>

#include "analysis/ranks/finish_lines.h"
#include "base/progress_bar.h"

#define HAS_ENDED INT64_MAX
#define CACHE_LINE 64
#define BEATS_AHEAD 8UL
#define BYTES_AHEAD 256

static void next_lap(struct merge *merge, struct merge_lane *lane)
{
    int64_t unread = lane->laps.offset;
    lane->at = 0;
    lane->has_ended = !lap_reader_next(&lane->laps);
    if (lane->laps.offset != unread)
        progress_bar_advance(lane->laps.offset - unread);
    if (!lane->has_ended && !merge->rules.leads_ns && lane->laps.lap.is_on_device)
        finish_lines_align(&merge->finish_lines, &lane->laps.lap, &lane->device_ahead_ns);
}

static const struct beat *beat_of(const struct merge_lane *lane)
{
    return &lane->laps.lap.beats[lane->at];
}

/* Which of two is earlier cannot be predicted, so there is no branch on it. */
static void queue_up(struct merge *merge, uint32_t member)
{
    const struct merge_lane *lane = &merge->lanes[member];
    int64_t time_ns = lane->has_ended ? HAS_ENDED : beat_of(lane)->time_ns - lane->lead_ns;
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

void merge_open(struct merge *merge, struct team *team, struct merge_rules rules)
{
    size_t places = 2 * team->count + 2;
    *merge = (struct merge){
        .rules = rules,
        .lanes = xcalloc(team->count, sizeof *merge->lanes),
        .count = team->count,
        .running = NO_MEMBER,
        .times_ns = xcalloc(places, sizeof *merge->times_ns),
        .members = xcalloc(places, sizeof *merge->members),
        .woken = xcalloc(team->count, sizeof *merge->woken),
    };
    int64_t bytes = 0;
    for (uint32_t member = 0; member < team->count; member++) {
        struct lap_reader *laps = &merge->lanes[member].laps;
        lap_reader_open(laps, team, member);
        laps->extent = rules.extent;
        laps->choice = rules.choice;
        bytes += laps->end - laps->offset;
    }
    progress_bar_begin(rules.leads_ns ? "Aligning clocks" : "Comparing ranks", bytes);
    for (size_t place = 0; place < places; place++)
        merge->times_ns[place] = HAS_ENDED;
    for (uint32_t member = 0; member < team->count; member++) {
        merge->lanes[member].lead_ns = rules.leads_ns ? rules.leads_ns[member] : 0;
        next_lap(merge, &merge->lanes[member]);
        queue_up(merge, member);
    }
}

static size_t in_ring(const struct merge *merge, size_t ahead)
{
    size_t place = merge->first_woken + ahead;
    return place < merge->count ? place : place - merge->count;
}

void merge_wake(struct merge *merge, const struct call *call)
{
    for (const struct arrival *at = call->arrivals; at < call->arrivals + call->count; at++) {
        struct merge_lane *lane = &merge->lanes[at->member];
        if (!lane->is_woken)
            merge->woken[in_ring(merge, merge->woken_count++)] = at->member;
        lane->is_woken = true;
    }
}

static bool may_run(const struct merge *merge, uint32_t member)
{
    const struct merge_lane *lane = &merge->lanes[member];
    return !lane->has_ended &&
           merge->rules.may_come_early(merge->rules.context, member, beat_of(lane));
}

static ALWAYS_INLINE void prefetch(const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += CACHE_LINE)
        __builtin_prefetch((const char *)bytes + at);
}

/* While one runs, the memory of the next is on its way. */
static ALWAYS_INLINE void warm_up(const struct merge *merge)
{
    if (merge->woken_count < 2)
        return;
    const struct merge_lane *next = &merge->lanes[merge->woken[in_ring(merge, 0)]];
    prefetch(&merge->lanes[merge->woken[in_ring(merge, 1)]], sizeof *next);
    if (next->has_ended)
        return;
    const struct lap_reader *laps = &next->laps;
    size_t left = laps->lap.count - next->at;
    prefetch(beat_of(next), MIN(left, BEATS_AHEAD) * sizeof(struct beat));
    if (left > BEATS_AHEAD)
        return;
    prefetch(laps->lap.beats, MIN(next->at, 2 * BEATS_AHEAD) * sizeof(struct beat));
    prefetch(laps->bytes.data + laps->at, MIN(laps->bytes.size - laps->at, BYTES_AHEAD));
    prefetch(laps->kinds, 1);
}

static uint32_t choose(struct merge *merge)
{
    while (merge->woken_count) {
        uint32_t member = merge->woken[merge->first_woken];
        merge->first_woken = in_ring(merge, 1);
        merge->woken_count--;
        merge->lanes[member].is_woken = false;
        warm_up(merge);
        if (may_run(merge, member))
            return member;
    }
    return merge->times_ns[1] == HAS_ENDED ? NO_MEMBER : merge->members[1];
}

static bool runs_on(struct merge *merge)
{
    struct merge_lane *lane = &merge->lanes[merge->running];
    if (++lane->at == lane->laps.lap.count)
        next_lap(merge, lane);
    if (may_run(merge, merge->running))
        return true;
    queue_up(merge, merge->running);
    return false;
}

const struct beat *merge_next(struct merge *merge, uint32_t *member)
{
    if (merge->running == NO_MEMBER || !runs_on(merge))
        merge->running = choose(merge);
    *member = merge->running;
    return *member == NO_MEMBER ? NULL : beat_of(&merge->lanes[*member]);
}

void merge_close(struct merge *merge)
{
    progress_bar_end();
    for (size_t i = 0; i < merge->count; i++)
        lap_reader_close(&merge->lanes[i].laps);
    free(merge->lanes);
    free(merge->times_ns);
    free(merge->members);
    free(merge->woken);
    map_free(&merge->finish_lines);
}
