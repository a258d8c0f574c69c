#include "cli/live/figures.h"

#include <stdlib.h>

#include "analysis/absences.h"
#include "analysis/trouble/crashes.h"
#include "base/clock.h"
#include "base/median.h"
#include "cli/live/window.h"

#define RECENT_STEPS 20
#define FIRST_READING_NS (120 * NS_PER_SECOND)
#define LONGEST_READING_NS (600 * NS_PER_SECOND)
#define SILENT_AFTER_NS (30 * NS_PER_SECOND)
#define UNTYPICAL (STEP_HOLDS_START_UP | STEP_DETAILED | STEP_PARTLY_DETAILED | STEP_DETAIL_AGED)

struct recent_step {
    int64_t ns, phase_ns[PHASE_COUNT], part_ns[PART_COUNT];
    bool is_typical;
};

struct rank_trail {
    struct process_id id;
    uint32_t numbering;
    int64_t read_to_ns, end_ns;
    int64_t grew_ns, looked_ns; /* on CLOCK_MONOTONIC */
    int64_t age_ns; /* of its end at first sight, if the clocks agree; 0 once it has grown */
    struct recent_step steps[RECENT_STEPS];
    size_t step_count;
};

static void start_afresh(struct live_rank *rank, const struct process *process)
{
    struct rank_trail *trail = rank->trail ? rank->trail : xcalloc(1, sizeof *trail);
    *trail = (struct rank_trail){process->id, process->numbering, .end_ns = process->end_ns};
    trail->age_ns = saturating_add(clock_ns(CLOCK_REALTIME), -process->end_ns);
    trail->grew_ns = clock_ns(CLOCK_MONOTONIC);
    *rank = (struct live_rank){.last_step = -1, -1, .rss_bytes = -1};
    rank->trail = trail;
}

static void take_step(struct live_rank *rank, const struct event *event)
{
    const struct step *step = &event->summary;
    if (event->step == NO_STEP || step->flags & STEP_UNFINISHED || step->source <= STEPS_BY_TIME ||
        event->time_ns <= rank->last_step_end_ns)
        return;
    rank->last_step = event->step;
    rank->last_step_end_ns = event->time_ns;
    struct recent_step *recent = &rank->trail->steps[rank->trail->step_count++ % RECENT_STEPS];
    int64_t count = MAX(step->count, 1);
    recent->ns = (event->time_ns - step->begin_ns) / count;
    recent->is_typical = !(step->flags & UNTYPICAL) && !step->phase_ns[PHASE_COMPILE];
    parts_of_step(step, recent->part_ns);
    for (size_t i = 0; i < PART_COUNT; i++)
        recent->part_ns[i] /= count;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        recent->phase_ns[i] = step->phase_ns[i] / count;
}

static void take_pool(struct live_rank *rank, const struct pool_totals *pool)
{
    size_t i = 0;
    while (i < rank->pool_count && !pool_id_equal(rank->pools[i].id, pool->id))
        i++;
    if (i == LIVE_POOLS)
        return;
    rank->pools[i] = *pool;
    rank->pool_count = MAX(rank->pool_count, i + 1);
}

static void read_on(struct live_rank *rank, struct source *source, const struct process *process,
                    const _Atomic bool *is_cut)
{
    struct rank_trail *trail = rank->trail;
    /* A pool is written only when it changes, and at the start of each file. */
    struct selection wanted =
        trail->read_to_ns && trail->read_to_ns > process->end_ns - LONGEST_READING_NS
            ? (struct selection){.from_ns = trail->read_to_ns, INT64_MAX, .skips_old_files = true}
            : window_whole_files(window_last_work_ns(process) - FIRST_READING_NS);
    struct cursor *cursor = source->read(source, process, &wanted);
    struct text rss = text_of(memory_counter_name(MEMORY_RSS));
    for (struct event event; !*is_cut && cursor->next(cursor, &event);) {
        if (event.time_ns < trail->read_to_ns)
            continue;
        if (event.kind == EVENT_STEP)
            take_step(rank, &event);
        else if (event.kind == EVENT_POOL)
            take_pool(rank, &event.pool);
        else if (event.kind == EVENT_COUNTER && text_equal(event.counter.name, rss))
            rank->rss_bytes = event.counter.value;
        trail->read_to_ns = event.time_ns;
    }
    cursor->close(cursor);
}

static void sum_up(struct live_rank *rank)
{
    const struct rank_trail *trail = rank->trail;
    const struct recent_step *end = trail->steps + MIN(trail->step_count, RECENT_STEPS);
    bool any_typical = false;
    for (const struct recent_step *step = trail->steps; step < end; step++)
        any_typical |= step->is_typical;
    int64_t lengths[RECENT_STEPS], count = 0;
    struct recent_step sum = {0};
    for (const struct recent_step *step = trail->steps; step < end; step++) {
        if (step->is_typical != any_typical)
            continue;
        lengths[count++] = step->ns;
        sum.ns = saturating_add(sum.ns, step->ns);
        for (size_t i = 0; i < PHASE_COUNT; i++)
            sum.phase_ns[i] = saturating_add(sum.phase_ns[i], step->phase_ns[i]);
        for (size_t i = 0; i < PART_COUNT; i++)
            sum.part_ns[i] = saturating_add(sum.part_ns[i], step->part_ns[i]);
    }
    rank->recent_steps = count;
    rank->median_step_ns = count ? median_of_few(lengths, (size_t)count) : -1;
    rank->mean_step_ns = count ? sum.ns / count : -1;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        rank->phase_ns[i] = count ? sum.phase_ns[i] / count : -1;
    for (size_t i = 0; i < PART_COUNT; i++)
        rank->part_ns[i] = count ? sum.part_ns[i] / count : -1;
}

static bool is_still(const struct rank_trail *trail, int64_t for_ns)
{
    return trail->looked_ns - trail->grew_ns >= for_ns;
}

bool figures_have_stopped(const struct live_rank *rank, int64_t seen_ns, int64_t old_ns)
{
    return is_still(rank->trail, rank->trail->age_ns >= old_ns ? SILENCE_NS : seen_ns);
}

bool figures_are_unsure(const struct live_rank *rank)
{
    return rank->trail->age_ns >= SILENT_AFTER_NS && !is_still(rank->trail, SILENCE_NS);
}

static enum live_state state_of(const struct live_rank *rank, const struct source *source,
                                const struct process *process)
{
    if (process->ended)
        return crashes_has_failed(source, process) ? LIVE_FAILED : LIVE_ENDED;
    if (figures_have_stopped(rank, SILENT_AFTER_NS, SILENT_AFTER_NS))
        return LIVE_SILENT;
    if (process->stall.since_ns)
        return LIVE_STALLED;
    bool has_no_steps = process->step_source == STEPS_BY_TIME && !process->provisional;
    return rank->last_step < 0 && !has_no_steps ? LIVE_STARTING : LIVE_RUNNING;
}

void figures_update(struct live_rank *rank, struct source *source, const struct process *process,
                    const _Atomic bool *is_cut)
{
    if (!rank->trail || memcmp(&rank->trail->id, &process->id, sizeof process->id) != 0 ||
        rank->trail->numbering != process->numbering)
        start_afresh(rank, process);
    rank->trail->looked_ns = clock_ns(CLOCK_MONOTONIC);
    if (rank->trail->end_ns != process->end_ns) {
        rank->trail->grew_ns = rank->trail->looked_ns;
        rank->trail->age_ns = 0;
    }
    rank->trail->end_ns = process->end_ns;
    read_on(rank, source, process, is_cut);
    sum_up(rank);
    rank->rank = process->rank;
    rank->pid = process->id.pid;
    STRING_COPY(rank->host, process->host);
    STRING_COPY(rank->device, process->device);
    rank->lost_events = process->lost_events;
    rank->state = state_of(rank, source, process);
    rank->stalled_ns = rank->state == LIVE_STALLED
                           ? MAX(process->end_ns - process->stall.since_ns, process->stall.limit_ns)
                           : -1;
}

void figures_free(struct live_rank *rank)
{
    free(rank->trail);
    rank->trail = NULL;
}
