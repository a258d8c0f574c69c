#include "analysis/device_time.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/intervals.h"
#include "model/tasks.h"

#define MAX_DEVICES 64
#define LINKS_KEPT (1 << 16)
#define WORTH_A_FINDING 0.25
/* Another profiler slows the host on every step, by an amount that is not known. */
#define WORTH_A_FINDING_IN_IMPORTS 0.5
#define LEAST_NS (50 * NS_PER_MS)
#define FEWEST_STEPS_JUDGED 2

enum union_of {
    OF_SPAN,
    OF_ALL,
    OF_COMPUTE,
    OF_COMMUNICATION,
    OF_EITHER,
    OF_ALL_AND_STARVING,
    UNION_COUNT
};

/* From the first of some tasks to the last, less the time between windows. */
struct reach {
    struct intervals time;
    int64_t end_ns, step; /* the latest; the time is 0 before the first */
};

struct device_unions {
    struct intervals of[UNION_COUNT];
    int64_t end_ns, step;                      /* the latest */
    int64_t span_before_ns, starved_before_ns; /* that step */
    struct interval idle, starving;            /* before its first task */
    struct reach of_any_task, of_kernels;
};

static struct device_time *time_of(struct device_survey *survey, size_t index)
{
    return &survey->times->items[survey->times->count - survey->count + index];
}

/* `count` if there is no room for it. */
static size_t find_device(struct device_survey *survey, const struct process *rank,
                          struct device device)
{
    size_t index = 0;
    while (index < survey->count &&
           memcmp(&time_of(survey, index)->device, &device, sizeof device) != 0)
        index++;
    if (index < survey->count || index == MAX_DEVICES)
        return index;
    struct device_times *times = survey->times;
    ARRAY_RESERVE(times->items, times->capacity, times->count + 1);
    times->items[times->count++] = (struct device_time){rank, device};
    ARRAY_RESERVE(survey->unions, survey->capacity, survey->count + 1);
    survey->unions[survey->count++] = (struct device_unions){.step = NO_STEP};
    return index;
}

static int64_t overlap_of(struct interval a, struct interval b)
{
    return MAX(MIN(a.end, b.end) - MAX(a.begin, b.begin), 0);
}

/* Imported steps may be a sample, with time between them that means nothing. */
static struct interval pause_before(const struct device_survey *survey, int64_t step)
{
    const uint64_t *begin_ns = map_find(&survey->pause_begins, (uint64_t)step),
                   *end_ns = map_find(&survey->pause_ends, (uint64_t)step);
    return begin_ns ? (struct interval){(int64_t)*begin_ns, (int64_t)*end_ns}
                    : (struct interval){0};
}

static void close_step(struct device_survey *survey, size_t index)
{
    struct device_unions *unions = &survey->unions[index];
    struct device_time *time = time_of(survey, index);
    int64_t span_ns = unions->of[OF_SPAN].length;
    int64_t starved_ns = unions->of[OF_ALL_AND_STARVING].length - unions->of[OF_ALL].length;
    if (unions->step != NO_STEP && unions->step <= survey->last_ended_step &&
        !number_set_has(&survey->unsteady_steps, unions->step)) {
        struct interval pause = pause_before(survey, unions->step);
        time->steady_ns += span_ns - unions->span_before_ns - overlap_of(pause, unions->idle);
        time->starved_ns +=
            starved_ns - unions->starved_before_ns - overlap_of(pause, unions->starving);
        time->first_step = time->steps++ ? time->first_step : unions->step;
        time->last_step = unions->step;
    }
    unions->span_before_ns = span_ns;
    unions->starved_before_ns = starved_ns;
}

/* 0 if its launch was not seen. */
static int64_t launch_of(const struct device_survey *survey, const struct device_task *task)
{
    const uint64_t *ns = map_find(&survey->launched_ns[0], task->link)
                             ?: map_find(&survey->launched_ns[1], task->link);
    return ns ? (int64_t)*ns : 0;
}

/* Whether tasks went unrecorded, or were not asked for, between these steps. */
static bool is_between_windows(const struct device_survey *survey, int64_t before, int64_t step)
{
    return before != NO_STEP && step > before + 1 &&
           !(number_set_has(&survey->detailed_steps, before + 1) &&
             selection_has_step(survey->selection, before + 1));
}

static void extend(const struct device_survey *survey, struct reach *reach, int64_t step,
                   int64_t begin_ns, int64_t end_ns)
{
    bool goes_on = reach->end_ns && !is_between_windows(survey, reach->step, step);
    intervals_add(&reach->time, goes_on ? MIN(begin_ns, reach->end_ns) : begin_ns, end_ns);
    reach->step = reach->end_ns ? MAX(reach->step, step) : step;
    reach->end_ns = MAX(reach->end_ns, end_ns);
}

static void take_task(struct device_survey *survey, const struct process *rank,
                      const struct event *event)
{
    const struct device_task *task = &event->device_task;
    const struct selection *selection = survey->selection;
    if (task->time_is_doubtful || !selection_has_step(selection, task->issuing_step) ||
        !selection_overlaps(selection, task->begin_ns, event->time_ns))
        return;
    size_t index = find_device(survey, rank, task->device);
    if (index == survey->count)
        return;
    struct device_unions *unions = &survey->unions[index];
    int64_t begin_ns = MAX(task->begin_ns, selection->from_ns),
            end_ns = MIN(event->time_ns, selection->to_ns);
    extend(survey, &unions->of_any_task, task->issuing_step, begin_ns, end_ns);
    if (!task_is_work(task))
        return;
    bool goes_on = time_of(survey, index)->tasks++ &&
                   !is_between_windows(survey, unions->step, task->issuing_step);
    /* Before a collective the host may have waited for other ranks. */
    bool may_starve = goes_on && task->kind != TASK_COMMUNICATION && task->issuing_step != NO_STEP;
    struct interval starving = {unions->end_ns,
                                may_starve ? MIN(launch_of(survey, task), begin_ns) : 0};
    if (task->issuing_step > unions->step) {
        close_step(survey, index);
        unions->step = task->issuing_step;
        unions->idle = (struct interval){unions->end_ns, goes_on ? begin_ns : 0};
        unions->starving = starving;
    }
    intervals_add(&unions->of[OF_SPAN], goes_on ? MIN(begin_ns, unions->end_ns) : begin_ns, end_ns);
    if (may_starve)
        intervals_add(&unions->of[OF_ALL_AND_STARVING], starving.begin, starving.end);
    intervals_add(&unions->of[OF_ALL_AND_STARVING], begin_ns, end_ns);
    intervals_add(&unions->of[OF_ALL], begin_ns, end_ns);
    if (task->kind == TASK_KERNEL || task->kind == TASK_COMMUNICATION) {
        intervals_add(&unions->of[task->kind == TASK_KERNEL ? OF_COMPUTE : OF_COMMUNICATION],
                      begin_ns, end_ns);
        intervals_add(&unions->of[OF_EITHER], begin_ns, end_ns);
        extend(survey, &unions->of_kernels, task->issuing_step, begin_ns, end_ns);
    }
    unions->end_ns = MAX(unions->end_ns, end_ns);
}

static void take_launch(struct device_survey *survey, const struct event *event)
{
    if (survey->launched_ns[0].count == LINKS_KEPT) {
        map_free(&survey->launched_ns[1]);
        survey->launched_ns[1] = survey->launched_ns[0];
        survey->launched_ns[0] = (struct map){0};
    }
    *map_at(&survey->launched_ns[0], event->span.link) = (uint64_t)event->time_ns;
}

static void take_step(struct device_survey *survey, const struct event *event)
{
    const struct step *step = &event->summary;
    if (event->step == NO_STEP)
        return;
    int64_t pause_ns = survey->last_end_ns;
    survey->last_ended_step = event->step;
    survey->last_end_ns = event->time_ns;
    if (!(step->flags & STEP_DETAILED))
        return;
    if (pause_ns && step->begin_ns > pause_ns) {
        *map_at(&survey->pause_begins, (uint64_t)event->step) = (uint64_t)pause_ns;
        *map_at(&survey->pause_ends, (uint64_t)event->step) = (uint64_t)step->begin_ns;
    }
    number_set_add(&survey->detailed_steps, event->step);
    if (step->flags & (STEP_HOLDS_START_UP | STEP_UNFINISHED | STEP_LOST_EVENTS) ||
        step->phase_ns[PHASE_COMPILE] || step->source <= STEPS_BY_TIME)
        number_set_add(&survey->unsteady_steps, event->step);
}

void device_survey_take(struct device_survey *survey, const struct process *rank,
                        const struct event *event)
{
    if (event->kind == EVENT_DEVICE_TASK)
        take_task(survey, rank, event);
    else if (event->kind == EVENT_SPAN_BEGIN && event->span.kind == SPAN_DEVICE_API &&
             event->span.link)
        take_launch(survey, event);
    else if (event->kind == EVENT_STEP)
        take_step(survey, event);
}

/* Gives its time beyond `used_ns`. */
static int64_t close_reach(struct reach *reach, int64_t used_ns)
{
    int64_t rest_ns = MAX(reach->time.length - used_ns, 0);
    intervals_free(&reach->time);
    return rest_ns;
}

static void drop_devices_without_work(struct device_survey *survey)
{
    size_t kept = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (time_of(survey, i)->tasks)
            *time_of(survey, kept++) = *time_of(survey, i);
    survey->times->count -= survey->count - kept;
}

void device_survey_end_rank(struct device_survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        close_step(survey, i);
        struct intervals *of = survey->unions[i].of;
        struct device_time *time = time_of(survey, i);
        time->span_ns = of[OF_SPAN].length;
        time->busy_ns = MIN(of[OF_ALL].length, time->span_ns);
        time->compute_ns = of[OF_COMPUTE].length;
        time->communication_ns = of[OF_COMMUNICATION].length;
        time->overlap_ns = time->compute_ns - of[OF_EITHER].length + time->communication_ns;
        time->overlap_ns =
            MAX(MIN(time->overlap_ns, MIN(time->compute_ns, time->communication_ns)), 0);
        time->free_ns = close_reach(&survey->unions[i].of_any_task, of[OF_EITHER].length);
        time->gaps_ns = close_reach(&survey->unions[i].of_kernels, of[OF_EITHER].length);
        for (size_t k = 0; k < UNION_COUNT; k++)
            intervals_free(&of[k]);
    }
    drop_devices_without_work(survey);
    free(survey->unions);
    map_free(&survey->launched_ns[0]);
    map_free(&survey->launched_ns[1]);
    map_free(&survey->pause_begins);
    map_free(&survey->pause_ends);
    number_set_free(&survey->detailed_steps);
    number_set_free(&survey->unsteady_steps);
    *survey = (struct device_survey){survey->times, survey->selection};
}

static void describe(struct finding *finding, const struct device_time *time, double slowdown)
{
    finding->cause = CAUSE_HOST_BOUND;
    finding->device = device_label(time->device);
    finding->slowdown = slowdown;
    finding->step = time->first_step;
    finding->last_step = time->last_step;
    finding->lost_ns = time->starved_ns;
    finding->lost_ns_per_step = time->starved_ns / time->steps;
    finding->advice =
        "Launch fewer and larger kernels (larger batches, fused operators, graphs), and "
        "avoid reading results back, as .item() does. 'steptrace run --sample-hz' shows where the "
        "host's time goes.";
    buffer_printf(&finding->claim,
                  "the device idles %s of the time, %s a step, because the host has not yet "
                  "launched its next task.",
                  share_label(time->starved_ns, time->steady_ns).text,
                  duration_label(finding->lost_ns_per_step).text);
    notes_add(&finding->evidence,
              "This is over the %" PRId64
              " steps whose kernels were recorded, which itself slows the host.",
              time->steps);
}

double device_times_judge(const struct device_times *times, struct findings *findings)
{
    /* A rank that is slow for a known reason starves its own device, and those that wait for it. */
    for (size_t i = 0; i < findings->count; i++)
        if (finding_is_about_speed(&findings->items[i]) && !findings->items[i].resolved)
            return -1;
    double worst = -1;
    for (const struct device_time *time = times->items; time < times->items + times->count;
         time++) {
        double least_share = time->rank->facts.rank_source == RANK_FROM_FILE
                                 ? WORTH_A_FINDING_IN_IMPORTS
                                 : WORTH_A_FINDING;
        if (time->steps < FEWEST_STEPS_JUDGED || time->starved_ns < LEAST_NS ||
            (double)time->starved_ns < least_share * (double)time->steady_ns)
            continue;
        double slowdown =
            (double)time->steady_ns / (double)MAX(time->steady_ns - time->starved_ns, 1);
        struct finding *finding =
            findings_add(findings, FINDING_SLOW_STEPS, "starved", time->rank, slowdown);
        if (finding)
            describe(finding, time, slowdown);
        worst = MAX(worst, slowdown);
    }
    findings_sort(findings);
    return worst;
}
