#include "analysis/ranks/merge.h"

#include <stdlib.h>

#include "analysis/ranks/finish_lines.h"

static int64_t next_time(const struct merge *merge, size_t place)
{
    const struct merge_lane *lane = &merge->lanes[merge->heap[place]];
    return lane->laps.lap.beats[lane->at].time_ns - lane->lead_ns;
}

static void sift_down(struct merge *merge, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < merge->heap_size; at = child) {
        child +=
            child + 1 < merge->heap_size && next_time(merge, child + 1) < next_time(merge, child);
        if (next_time(merge, child) >= next_time(merge, at))
            break;
        uint32_t moved = merge->heap[at];
        merge->heap[at] = merge->heap[child];
        merge->heap[child] = moved;
    }
}

static bool next_lap(struct merge *merge, struct merge_lane *lane)
{
    struct lap *lap = &lane->laps.lap;
    /* The next lap begins at this one's last beat, on the rank's own clock. */
    if (lap->count)
        lap->beats[lap->count - 1].time_ns += lane->device_ahead_ns;
    if (!laps_next(&lane->laps))
        return false;
    if (merge->is_aligned && lap->is_on_device)
        finish_lines_align(&merge->finish_lines, lap, &lane->device_ahead_ns);
    return true;
}

void merge_open(struct merge *merge, struct team *team, const int64_t *leads)
{
    *merge = (struct merge){xcalloc(team->count, sizeof *merge->lanes),
                            xcalloc(team->count, sizeof *merge->heap), team->count,
                            .is_aligned = !leads};
    for (uint32_t member = 0; member < team->count; member++) {
        struct merge_lane *lane = &merge->lanes[member];
        lane->lead_ns = leads ? leads[member] : 0;
        laps_open(&lane->laps, team, member);
        if (next_lap(merge, lane))
            merge->heap[merge->heap_size++] = member;
    }
    for (size_t at = merge->heap_size / 2; at-- > 0;)
        sift_down(merge, at);
}

const struct beat *merge_next(struct merge *merge, uint32_t *member)
{
    if (merge->started && merge->heap_size) {
        struct merge_lane *lane = &merge->lanes[merge->heap[0]];
        if (++lane->at == lane->laps.lap.count) {
            lane->at = 0;
            if (!next_lap(merge, lane))
                merge->heap[0] = merge->heap[--merge->heap_size];
        }
        sift_down(merge, 0);
    }
    merge->started = true;
    if (!merge->heap_size)
        return NULL;
    *member = merge->heap[0];
    const struct merge_lane *lane = &merge->lanes[*member];
    return &lane->laps.lap.beats[lane->at];
}

void merge_close(struct merge *merge)
{
    for (size_t i = 0; i < merge->count; i++)
        laps_close(&merge->lanes[i].laps);
    free(merge->lanes);
    free(merge->heap);
    map_free(&merge->finish_lines);
}
