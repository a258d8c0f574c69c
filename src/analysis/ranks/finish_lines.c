#include "analysis/ranks/finish_lines.h"

#include "base/macros.h"

#define MOST_ERROR_NS (50 * NS_PER_MS)
/* Ranks are never so many calls apart. */
#define MAX_LINES (1 << 16)

static int64_t error_at(struct map *lines, const struct beat *finish, int64_t ahead_ns)
{
    const uint64_t *line = map_find(lines, finish->key);
    if (!line) {
        *map_at(lines, finish->key) = (uint64_t)(finish->time_ns - ahead_ns);
        return ahead_ns;
    }
    int64_t error_ns = finish->time_ns - (int64_t)*line;
    return error_ns > -MOST_ERROR_NS && error_ns < MOST_ERROR_NS ? error_ns : ahead_ns;
}

static void move(struct lap *lap, size_t at, int64_t ahead_ns)
{
    struct beat *beat = &lap->beats[at];
    int64_t time_ns = MAX(beat->time_ns - ahead_ns, at ? beat[-1].time_ns : 1);
    if (beat->issued_ns > 0)
        beat->issued_ns += time_ns - beat->time_ns;
    beat->time_ns = time_ns;
}

void finish_lines_align(struct map *lines, struct lap *lap, int64_t *ahead_ns)
{
    if (lines->count > MAX_LINES)
        map_free(lines);
    size_t moved = 0;
    int64_t finished_ns = lap->beats[0].time_ns;
    /* Where tasks are recorded, times are the vendor's own. */
    for (size_t i = 0; !lap->has_tasks && i < lap->count; i++) {
        const struct beat *beat = &lap->beats[i];
        if (!beat->is_on_device || beat->kind != BEAT_FINISH || beat->pattern != PATTERN_ALL ||
            beat->failed)
            continue;
        /* What follows a finish at once stays with it. */
        while (moved < i && lap->beats[moved].time_ns < finished_ns + BACK_TO_BACK_NS)
            move(lap, moved++, *ahead_ns);
        finished_ns = beat->time_ns;
        *ahead_ns = error_at(lines, beat, *ahead_ns);
        while (moved <= i)
            move(lap, moved++, *ahead_ns);
    }
    while (moved < lap->count)
        move(lap, moved++, *ahead_ns);
}
