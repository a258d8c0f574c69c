#include "analysis/overview.h"

#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/memory_survey.h"
#include "analysis/ranks/aligned.h"
#include "analysis/summary/memory_claims.h"
#include "analysis/trouble/trouble.h"
#include "base/median.h"

static void add_rank(struct overview *overview, const struct summary *summary,
                     struct left_open *open)
{
    struct number_set *lists[STEP_LIST_COUNT] = {&overview->detailed_steps,
                                                 &overview->partly_detailed_steps,
                                                 &overview->anomaly_steps, &overview->lossy_steps};
    for (size_t i = 0; i < STEP_LIST_COUNT; i++)
        number_set_add_all(lists[i], &summary->lists[i]);
    struct device_times *devices = &overview->devices;
    for (size_t i = 0; i < summary->devices.count; i++) {
        ARRAY_RESERVE(devices->items, devices->capacity, devices->count + 1);
        devices->items[devices->count++] = summary->devices.items[i];
    }
    for (uint32_t i = 0; i < summary->open.names.count; i++) {
        table_add(&open->names, table_text(&summary->open.names, i));
        number_set_add(&open->ranks, summary->rank.process->rank);
    }
    overview->has_only_slices = (overview->has_only_slices || !overview->rank_count) &&
                                summary->rank.process->step_source == STEPS_BY_TIME;
    overview->ranks[overview->rank_count++] = summary->rank;
}

void overview_make(struct overview *overview, struct source *source,
                   const struct selection *selection)
{
    *overview = (struct overview){source, xcalloc(source->process_count, sizeof *overview->ranks)};
    trouble_find(source, selection, &overview->findings);
    source_align(source);
    const struct summaries *summaries = source_summaries(source, selection);
    struct left_open open = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (!selection_has_rank(selection, process->rank))
            continue;
        overview->lost_events = saturating_add(overview->lost_events, process->lost_events);
        if (process->role != ROLE_RANK)
            continue;
        struct summary summary;
        summaries_get(summaries, i, &summary);
        add_rank(overview, &summary, &open);
        summary_free(&summary);
    }
    caveats_note(source, selection);
    left_open_note(&open, &source->notes);
    speed_judge(&overview->speed, source, selection, &overview->findings);
    /* A server's device waits for requests. */
    if (overview->devices.count && !pace_is_serving(&overview->speed.pace)) {
        double slowdown = device_times_judge(&overview->devices, &overview->findings);
        overview->speed.slowdown = MAX(overview->speed.slowdown, slowdown);
    }
    if (selection_is_all_time(selection))
        memory_claims_settle(summaries, selection, &overview->findings);
    else
        memory_survey(source, selection, &overview->findings, NULL, NULL);
    trouble_yield_to_memory(&overview->findings);
}

struct overview_steps overview_steps(const struct overview *overview)
{
    struct overview_steps all = {overview->rank_count ? INT64_MAX : 0};
    struct median median = {0};
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct rank_overview *rank = &overview->ranks[i];
        int64_t steps = overview_counts_steps_of(overview, rank) ? rank->steps : 0;
        all.fewest = MIN(all.fewest, steps);
        all.most = MAX(all.most, steps);
        if (steps && rank->median_step_ns >= 0)
            median_add(&median, rank->median_step_ns);
    }
    all.typical_ns = median_value(&median);
    median_free(&median);
    return all;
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
