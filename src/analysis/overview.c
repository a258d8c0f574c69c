#include "analysis/overview.h"

#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/left_open.h"
#include "analysis/memory_survey.h"
#include "analysis/ranks/aligned.h"
#include "analysis/trouble/trouble.h"
#include "base/median.h"

/* The best class that has any step is the typical one. */
enum step_class { PLAIN, DETAILED, WARM_UP, CLASS_COUNT };

struct step_totals {
    struct median median;
    int64_t count, ns, phase_ns[PHASE_COUNT], forward_inferred;
    int64_t part_ns[PART_COUNT], scheduled_ns, on_cpu_ns, waiting_ns, throttled_ns;
};

static void add_step(struct step_totals *totals, const struct event *event)
{
    const struct step *step = &event->summary;
    int64_t ns = event->time_ns - step->begin_ns;
    median_add_times(&totals->median, ns / step->count, step_weight(step));
    totals->count += step->count;
    totals->ns = saturating_add(totals->ns, ns);
    for (size_t i = 0; i < PHASE_COUNT; i++)
        totals->phase_ns[i] = saturating_add(totals->phase_ns[i], step->phase_ns[i]);
    int64_t parts[PART_COUNT];
    parts_of_step(step, parts);
    for (size_t i = 0; i < PART_COUNT; i++)
        totals->part_ns[i] = saturating_add(totals->part_ns[i], parts[i]);
    if (step->flags & STEP_SCHEDULER_KNOWN) {
        totals->scheduled_ns = saturating_add(totals->scheduled_ns, ns);
        totals->on_cpu_ns = saturating_add(totals->on_cpu_ns, step->on_cpu_ns);
        totals->waiting_ns = saturating_add(totals->waiting_ns, step->waiting_ns);
        totals->throttled_ns = saturating_add(totals->throttled_ns, step->throttled_ns);
    }
    totals->forward_inferred += step->flags & STEP_FORWARD_INFERRED ? step->count : 0;
}

static void add_cost(struct rank_overview *rank, const struct event *event)
{
    rank->costed_ns = saturating_add(rank->costed_ns, event->time_ns - event->summary.begin_ns);
    for (size_t i = 0; i < COST_COUNT; i++)
        rank->cost_ns[i] = saturating_add(rank->cost_ns[i], MAX(event->summary.cost_ns[i], 0));
}

static void list_step(struct overview *overview, const struct event *event)
{
    uint32_t flags = event->summary.flags;
    if (flags & STEP_DETAILED)
        number_set_add(&overview->detailed_steps, event->step);
    if (flags & STEP_PARTLY_DETAILED)
        number_set_add(&overview->partly_detailed_steps, event->step);
    if (flags & STEP_FOLLOWS_ANOMALY && flags & STEP_DETAILED)
        number_set_add(&overview->anomaly_steps, event->step);
    if (flags & STEP_LOST_EVENTS)
        number_set_add(&overview->lossy_steps, event->step);
}

static void read_rank(struct overview *overview, struct rank_overview *rank, struct cursor *cursor,
                      const struct selection *selection, struct left_open *open)
{
    struct step_totals classes[CLASS_COUNT] = {0};
    struct event first = {0};
    struct device_survey devices = {&overview->devices, selection};
    for (struct event event; cursor->next(cursor, &event);) {
        const struct step *step = &event.summary;
        device_survey_take(&devices, rank->process, &event);
        left_open_take(open, rank->process, selection, &event);
        if (event.kind != EVENT_STEP || event.step == NO_STEP || step->flags & STEP_UNFINISHED ||
            !selection_holds_step(selection, &event))
            continue;
        if (!rank->steps)
            rank->first_step = event.step - step->count + 1;
        rank->last_step = event.step;
        rank->steps += step->count;
        rank->sources[step->source] = true;
        rank->compile_ns = saturating_add(rank->compile_ns, step->phase_ns[PHASE_COMPILE]);
        list_step(overview, &event);
        if (rank->process->has_no_clock)
            continue;
        if (step->flags & STEP_HOLDS_START_UP)
            first = event;
        else
            add_cost(rank, &event);
        add_step(
            &classes[step->flags & STEP_HOLDS_START_UP || step->phase_ns[PHASE_COMPILE] ? WARM_UP
                     : step->flags & (STEP_DETAILED | STEP_PARTLY_DETAILED | STEP_DETAIL_AGED)
                         ? DETAILED
                         : PLAIN],
            &event);
    }
    device_survey_end_rank(&devices);
    if (!rank->costed_ns)
        add_cost(rank, &first);
    /* What another profiler cost is not known. */
    if (overview->source->imported_from)
        rank->costed_ns = 0;
    struct step_totals *typical = &classes[PLAIN];
    while (!typical->count && typical < &classes[WARM_UP])
        typical++;
    rank->median_step_ns = median_value(&typical->median);
    rank->typical_steps = typical->count;
    rank->typical_ns = typical->ns;
    rank->forward_inferred = typical->forward_inferred * 2 > typical->count;
    memcpy(rank->phase_ns, typical->phase_ns, sizeof rank->phase_ns);
    memcpy(rank->part_ns, typical->part_ns, sizeof rank->part_ns);
    rank->scheduled_ns = typical->scheduled_ns;
    rank->on_cpu_ns = typical->on_cpu_ns;
    rank->waiting_ns = typical->waiting_ns;
    rank->throttled_ns = typical->throttled_ns;
    for (size_t i = 0; i < CLASS_COUNT; i++)
        median_free(&classes[i].median);
}

void overview_make(struct overview *overview, struct source *source,
                   const struct selection *selection)
{
    *overview = (struct overview){source, xcalloc(source->process_count, sizeof *overview->ranks)};
    trouble_find(source, selection, &overview->findings);
    source_align(source);
    struct rank_overview *rank = NULL;
    struct left_open open = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (!selection_has_rank(selection, process->rank))
            continue;
        overview->lost_events = saturating_add(overview->lost_events, process->lost_events);
        if (process->role == ROLE_RANK) {
            rank = &overview->ranks[overview->rank_count++];
            *rank = (struct rank_overview){process, .first_step = NO_STEP, .last_step = NO_STEP};
            struct cursor *cursor = source->read(source, process, selection);
            read_rank(overview, rank, cursor, selection, &open);
            cursor->close(cursor);
        } else if (rank && process->rank == rank->process->rank) {
            rank->served_by++;
        }
    }
    caveats_note(source, selection);
    left_open_note(&open, &source->notes);
    speed_judge(&overview->speed, source, selection, &overview->findings);
    /* A server's device waits for requests. */
    if (overview->devices.count && !pace_is_serving(&overview->speed.pace)) {
        double slowdown = device_times_judge(&overview->devices, &overview->findings);
        overview->speed.slowdown = MAX(overview->speed.slowdown, slowdown);
    }
    memory_survey(source, selection, &overview->findings, NULL, NULL);
    trouble_yield_to_memory(&overview->findings);
}

void overview_free(struct overview *overview)
{
    free(overview->ranks);
    free(overview->devices.items);
    speed_free(&overview->speed);
    findings_free(&overview->findings);
    number_set_free(&overview->detailed_steps);
    number_set_free(&overview->partly_detailed_steps);
    number_set_free(&overview->anomaly_steps);
    number_set_free(&overview->lossy_steps);
}
