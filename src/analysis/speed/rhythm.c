#include "analysis/speed/rhythm.h"

#include <stdlib.h>

#include "analysis/ranks/lap_reader.h"

static void measure(const struct lap *lap, struct stretches *stretches)
{
    stretches->count = 0;
    stretches->total_ns = 0;
    double work_ns = 0;
    bool waits = false;
    for (const struct beat *beat = lap->beats + 1; beat < lap->beats + lap->count; beat++) {
        work_ns += waits ? 0 : (double)(beat->time_ns - beat[-1].time_ns);
        waits = beat->kind == BEAT_WAIT_BEGIN || (waits && beat->kind != BEAT_WAIT_END);
        if (!beat_ends_stretch(beat))
            continue;
        ARRAY_RESERVE(stretches->ns, stretches->capacity, stretches->count + 1);
        stretches->ns[stretches->count++] = work_ns;
        stretches->total_ns += work_ns;
        work_ns = 0;
    }
}

static void add_to_sums(struct stretches *sums, const struct stretches *lap)
{
    if (!sums->count) {
        ARRAY_RESERVE(sums->ns, sums->capacity, lap->count);
        sums->count = lap->count;
    }
    if (sums->count != lap->count)
        return;
    for (size_t i = 0; i < lap->count; i++)
        sums->ns[i] += lap->ns[i];
    sums->total_ns += lap->total_ns;
}

struct rhythm *rhythm_learn(struct pace *pace, const struct stages *stages, const bool *rows)
{
    struct rhythm *rhythm = xcalloc(1, sizeof *rhythm);
    *rhythm = (struct rhythm){stages, xcalloc(stages->count, sizeof *rhythm->sums)};
    struct stretches stretches = {0};
    for (uint32_t member = 0; member < pace->team.count; member++) {
        struct lap_reader laps;
        for (lap_reader_open(&laps, &pace->team, member); lap_reader_next(&laps);) {
            size_t row = laps.lap.is_step ? sheet_find(&pace->sheet, laps.lap.number) : SIZE_MAX;
            if (row == SIZE_MAX || !rows[row])
                continue;
            measure(&laps.lap, &stretches);
            add_to_sums(&rhythm->sums[stages->of[member]], &stretches);
        }
        lap_reader_close(&laps);
    }
    free(stretches.ns);
    return rhythm;
}

void rhythm_excess(const struct rhythm *rhythm, uint32_t member, const struct lap *lap,
                   struct stretches *excess)
{
    const struct stretches *sums = &rhythm->sums[rhythm->stages->of[member]];
    measure(lap, excess);
    if (excess->count != sums->count || sums->total_ns <= 0)
        excess->count = 0;
    for (size_t i = 0; i < excess->count; i++)
        excess->ns[i] -= excess->total_ns * sums->ns[i] / sums->total_ns;
}

void rhythm_free(struct rhythm *rhythm)
{
    if (!rhythm)
        return;
    for (size_t stage = 0; stage < rhythm->stages->count; stage++)
        free(rhythm->sums[stage].ns);
    free(rhythm->sums);
    free(rhythm);
}
