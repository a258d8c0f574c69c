#include "analysis/rank_overview.h"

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

static void list_step(struct number_set *lists, const struct event *event)
{
    uint32_t flags = event->summary.flags;
    if (flags & STEP_DETAILED)
        number_set_add(&lists[STEPS_DETAILED], event->step);
    if (flags & STEP_PARTLY_DETAILED)
        number_set_add(&lists[STEPS_PARTLY_DETAILED], event->step);
    if (flags & STEP_FOLLOWS_ANOMALY && flags & STEP_DETAILED)
        number_set_add(&lists[STEPS_AFTER_ANOMALY], event->step);
    if (flags & STEP_LOST_EVENTS)
        number_set_add(&lists[STEPS_LOSSY], event->step);
}

static enum step_class class_of(const struct step *step)
{
    if (step->flags & STEP_HOLDS_START_UP || step->phase_ns[PHASE_COMPILE])
        return CLASS_WARM_UP;
    return step->flags & (STEP_DETAILED | STEP_PARTLY_DETAILED | STEP_DETAIL_AGED) ? CLASS_DETAILED
                                                                                   : CLASS_PLAIN;
}

void step_survey_take(struct step_survey *survey, const struct event *event)
{
    struct rank_overview *rank = survey->rank;
    const struct step *step = &event->summary;
    if (event->step == NO_STEP || step->flags & STEP_UNFINISHED)
        return;
    if (!rank->steps)
        rank->first_step = event->step - step->count + 1;
    rank->last_step = event->step;
    rank->steps += step->count;
    rank->sources[step->source] = true;
    rank->compile_ns = saturating_add(rank->compile_ns, step->phase_ns[PHASE_COMPILE]);
    list_step(survey->lists, event);
    if (rank->process->has_no_clock)
        return;
    if (step->flags & STEP_HOLDS_START_UP)
        survey->first = *event;
    else
        add_cost(rank, event);
    add_step(&survey->classes[class_of(step)], event);
}

void step_survey_end(struct step_survey *survey)
{
    struct rank_overview *rank = survey->rank;
    struct step_totals *classes = survey->classes;
    if (!rank->steps)
        rank->first_step = rank->last_step = NO_STEP;
    if (!rank->costed_ns)
        add_cost(rank, &survey->first);
    struct step_totals *typical = &classes[CLASS_PLAIN];
    while (!typical->count && typical < &classes[CLASS_WARM_UP])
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
