#include "cli/live/judging.h"

#include <stdlib.h>

#include "analysis/device_time.h"
#include "analysis/memory_survey.h"
#include "analysis/ranks/aligned.h"
#include "analysis/speed/speed.h"
#include "analysis/trouble/trouble.h"
#include "base/clock.h"
#include "base/median.h"
#include "cli/live/window.h"

/* A window is so long, within these bounds on its steps, and on those of all ranks together. */
#define WINDOW_NS (120 * NS_PER_SECOND)
#define FEWEST_WINDOW_STEPS 200
#define MOST_WINDOW_STEPS 4000
#define MOST_WINDOW_CELLS 200000
#define LEAST_WINDOW_STEPS 40
#define LONGEST_WINDOW_NS (NS_PER_SECOND * 86400)
/* A job that has ended waits for its last look, which costs the same for each rank. */
#define MOST_RANKS_AT_THE_END 256
#define MEMORY_PAUSE_NS (5 * NS_PER_SECOND)

void judging_begin(struct judgement *judgement, const struct live_view *view,
                   const struct source *source)
{
    *judgement = (struct judgement){
        .speed_from_step = NO_STEP,
        .memory_from_step = NO_STEP,
        .is_last = view->is_over,
        .all_stalled = view->rank_count > 0,
        .now_ns = clock_ns(CLOCK_MONOTONIC),
        .last_step = NO_STEP,
        .ranks = view->ranks,
        .rank_count = view->rank_count,
    };
    for (size_t i = 0; i < source->process_count; i++)
        judgement->any_stalled |=
            source->processes[i].role == ROLE_RANK && source->processes[i].stall.since_ns;
    struct median medians = {0}, means = {0};
    for (const struct live_rank *rank = view->ranks; rank < view->ranks + view->rank_count;
         rank++) {
        judgement->all_stalled &= rank->state == LIVE_STALLED;
        judgement->last_step = MAX(judgement->last_step, rank->last_step);
        if (rank->recent_steps) {
            median_add(&medians, rank->median_step_ns);
            median_add(&means, rank->mean_step_ns);
        }
    }
    judgement->median_step_ns = median_value(&medians);
    judgement->mean_step_ns = median_value(&means);
    median_free(&medians);
    median_free(&means);
}

static bool has_kind(const struct findings *findings, enum finding_kind kind)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].kind == kind)
            return true;
    return false;
}

void judging_find_trouble(struct judgement *judgement, struct source *source)
{
    trouble_find(source, &SELECT_EVERYTHING, &judgement->findings);
    judgement->kinds |= KIND_BIT(FINDING_HANG);
}

static void judge_devices(struct source *source, const struct selection *steps,
                          struct findings *findings)
{
    struct device_times times = {0};
    for (const struct process *process = source->processes;
         process < source->processes + source->process_count; process++) {
        if (process->role != ROLE_RANK || !process->late_ns)
            continue;
        struct device_survey survey = {&times, steps};
        struct cursor *cursor = source->read(source, process, steps);
        for (struct event event; cursor->next(cursor, &event);)
            device_survey_take(&survey, process, &event);
        cursor->close(cursor);
        device_survey_end_rank(&survey);
    }
    if (times.count)
        device_times_judge(&times, findings);
    free(times.items);
}

static void judge_speed(struct judgement *judgement, struct window *window, int64_t run_first_step)
{
    struct selection steps = SELECT_EVERYTHING;
    if (window->first_step > run_first_step) {
        steps.steps = (struct number_list){{{window->first_step, NUMBER_MAX}}, 1};
        judgement->speed_from_step = window->first_step;
    }
    struct speed speed;
    source_align(&window->source);
    speed_judge(&speed, &window->source, &steps, &judgement->findings);
    if (!pace_is_serving(&speed.pace))
        judge_devices(&window->source, &steps, &judgement->findings);
    if (speed.slowdown > 0)
        judgement->kinds |= SPEED_KINDS;
    if (judgement->speed_from_step == NO_STEP && window->first_step_read > run_first_step)
        judgement->speed_from_step = window->first_step_read;
    speed_free(&speed);
}

static void judge_memory(struct judgement *judgement, struct window *window, int64_t run_first_step)
{
    window->has_whole_files = true;
    window->first_step_read = NO_STEP;
    memory_survey(&window->source, &SELECT_EVERYTHING, &judgement->findings, NULL, NULL);
    trouble_yield_to_memory(&judgement->findings);
    judgement->kinds |= KIND_BIT(FINDING_LEAK) | DEATHS;
    if (window->first_step_read > run_first_step)
        judgement->memory_from_step = window->first_step_read;
}

static struct window *open_window(const struct judgement *judgement, const struct live_view *view,
                                  struct source *source)
{
    int64_t step_ns = MAX(judgement->median_step_ns, 1);
    int64_t steps = MIN(MAX(WINDOW_NS / step_ns, FEWEST_WINDOW_STEPS), MOST_WINDOW_STEPS);
    steps = MIN(steps, MAX(MOST_WINDOW_CELLS / (int64_t)view->rank_count, LEAST_WINDOW_STEPS));
    /* Earlier steps may have been longer. */
    int64_t length_ns = saturating_multiply(2 * steps, MAX(judgement->mean_step_ns, step_ns));
    return window_open(source, MAX(judgement->last_step - steps + 1, NO_STEP),
                       MIN(length_ns, LONGEST_WINDOW_NS) + WINDOW_NS, &view->is_cut);
}

void judging_read_recent(struct judging *judging, struct judgement *judgement,
                         const struct live_view *view, struct source *source)
{
    /* A rank that has crashed may be unable to exit. */
    size_t ends = has_kind(&judgement->findings, FINDING_CRASH);
    for (size_t i = 0; i < view->rank_count; i++)
        ends += view->ranks[i].state >= LIVE_ENDED;
    /* Only memory tells whether a crash was for want of it. */
    bool has_new_death =
        (has_kind(&judgement->findings, FINDING_CRASH) && ends != judging->judged_ends) ||
        tracker_is_in_doubt(&judging->tracker, DEATHS);
    bool is_calm = !judgement->all_stalled && !has_kind(&judgement->findings, FINDING_HANG);
    double speed_duty = view->duty * SPEED_SHARE, memory_duty = view->duty * MEMORY_SHARE;
    int64_t speed_due_ns = judging->speed_due_ns;
    if (tracker_is_in_doubt(&judging->tracker, SPEED_KINDS))
        speed_due_ns -= stint_leeway_ns(speed_duty);
    bool wants_speed = view->is_over || (is_calm && judgement->now_ns >= speed_due_ns);
    bool wants_memory =
        view->is_over || has_new_death || (is_calm && judgement->now_ns >= judging->memory_due_ns);
    if (view->is_ending && view->rank_count > MOST_RANKS_AT_THE_END) {
        wants_speed = false;
        wants_memory = has_new_death;
    }
    if (!view->rank_count || (!wants_speed && !wants_memory))
        return;
    struct window *window = open_window(judgement, view, source);
    int64_t run_first_step = MAX(source->processes->facts.first_step, 1);
    struct stint stint = stint_begin();
    if (wants_speed) {
        judge_speed(judgement, window, run_first_step);
        judging->speed_due_ns = stint_next_ns(stint, speed_duty, judging->speed_due_ns);
    }
    stint = stint_begin();
    if (wants_memory) {
        judge_memory(judgement, window, run_first_step);
        judging->memory_due_ns = stint_next_ns(stint, memory_duty, judging->memory_due_ns);
        if (view->duty > 0)
            judging->memory_due_ns = MAX(judging->memory_due_ns, stint.begin_ns + MEMORY_PAUSE_NS);
        judging->judged_ends = view->is_cut ? SIZE_MAX : ends;
    }
    source_close(&window->source);
}
