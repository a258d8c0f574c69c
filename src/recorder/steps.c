#include "recorder/steps.h"

#include <pthread.h>

#include "recorder/cycle.h"
#include "recorder/detail.h"
#include "recorder/period.h"
#include "recorder/record.h"
#include "recorder/recorder.h"

/* An optimizer that comes later than this goes on from the count that it finds. */
#define PROVISIONAL_STEPS 1000
/* So long, a job that has an optimizer is taken to be still inside its first step. */
#define ACCUMULATION_STEPS 64
/* After so many passes in one step, a loader that has run out is taken to be gone for good. */
#define PASSES_TO_TAKE_OVER 64
/* Fewer steps by model calls, before a loader's first batch, were a warm-up. */
#define WARM_UP_CALLS 16
#define PASSES_IN_ENDLESS_STEP 1000
/* More new optimizers than this, each after a backward pass, are not one iteration's. */
#define OPTIMIZERS_PER_ITERATION 4
/* A loop of collectives that gives way to another within so many steps was start-up. */
#define START_UP_ROUNDS 64

/* Worst first. */
enum claim {
    BY_NOTHING,
    BY_COLLECTIVE,
    BY_IDLE_LOADER,
    BY_MODEL,
    BY_BACKWARD,
    BY_LOADER,
    BY_OPTIMIZER,
    BY_MARK
};

static const enum step_source sources[] = {
    [BY_IDLE_LOADER] = STEPS_BY_LOADER,    [BY_MODEL] = STEPS_BY_MODEL_CALL,
    [BY_BACKWARD] = STEPS_BY_BACKWARD,     [BY_LOADER] = STEPS_BY_LOADER,
    [BY_OPTIMIZER] = STEPS_BY_OPTIMIZER,   [BY_MARK] = STEPS_BY_MARK,
    [BY_COLLECTIVE] = STEPS_BY_COLLECTIVE,
};

static struct counter_state {
    _Atomic enum claim claim;
    _Atomic int64_t number;  /* of the open step */
    _Atomic int64_t counted; /* by this claim */
    _Atomic bool settled, optimizer_expected;
    bool stopped, mark_expected;
    bool computed, holds_batch; /* in the open step */
    bool in_numbered_range, opened_by_range;
    bool computed_with_batch, models_came_first;
    struct cycle optimizers, models;
    struct member_set known_optimizers;
    uintptr_t last_model;
    int64_t passes;                           /* model calls and backward passes in the open step */
    int64_t backward_passes, last_lone_calls; /* lone: a model call without a backward pass */
    int first_optimizers;
    struct period collectives;
    _Atomic int64_t rounds_ending; /* once the last collective has been waited for */
    int64_t collective_steps;
} steps;

/* Taken a few times a step. It checks errors, so a signal handler cannot deadlock on it. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    steps = (struct counter_state){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static bool enter(void)
{
    return !steps.stopped && !recorder_is_paused() && pthread_mutex_lock(&lock) == 0;
}

static void leave(void)
{
    pthread_mutex_unlock(&lock);
}

static void cross_boundary(enum claim claim, int64_t ended, int64_t next, unsigned flags)
{
    if (flags & BOUNDARY_RESTARTS) {
        /* Some jobs set their rank's variable themselves, after they first recorded. */
        settings_read_rank(recorder_edit_facts());
        recorder_release_facts();
    }
    bool still_first = claim < BY_OPTIMIZER && !steps.settled && steps.optimizer_expected &&
                       steps.counted < ACCUMULATION_STEPS;
    int64_t lone_calls = steps.passes - 2 * steps.backward_passes;
    bool evaluated = claim == BY_OPTIMIZER && lone_calls > steps.last_lone_calls;
    steps.last_lone_calls = lone_calls;
    detail_cross((struct boundary){sources[claim], ended, next,
                                   flags | (steps.settled ? 0 : BOUNDARY_PROVISIONAL), still_first,
                                   still_first && steps.counted == 1, evaluated});
    steps.number = next;
    steps.passes = steps.backward_passes = 0;
    steps.computed = steps.opened_by_range = false;
}

static void count_step(enum claim claim, bool afresh)
{
    if (afresh)
        steps.number = recorder_settings()->first_step;
    steps.counted = afresh ? 1 : steps.counted + 1;
    /* The second, as marks and further optimizers come after the first. */
    int64_t needed = claim == BY_MARK ? 1 : claim == BY_OPTIMIZER ? 2 : PROVISIONAL_STEPS;
    steps.settled = steps.settled || steps.counted >= needed;
    cross_boundary(claim, steps.number, steps.number + 1, afresh ? BOUNDARY_RESTARTS : 0);
}

static void offer(enum claim claim)
{
    if (claim < steps.claim || (steps.mark_expected && claim < BY_MARK))
        return;
    bool afresh = claim > steps.claim && !steps.settled;
    steps.claim = claim;
    if (!steps.in_numbered_range)
        count_step(claim, afresh);
}

/* Notices that the source of steps has fallen silent. */
static void count_pass(void)
{
    steps.computed = steps.computed_with_batch = true;
    steps.passes++;
    bool loader_is_gone = steps.claim == BY_LOADER && !steps.holds_batch;
    if (steps.passes == PASSES_TO_TAKE_OVER && (loader_is_gone || steps.claim == BY_BACKWARD)) {
        steps.claim = BY_NOTHING;
        steps.settled = true;
    }
    if (steps.passes != PASSES_IN_ENDLESS_STEP)
        return;
    recorder_note("One step holds over 1,000 model calls or backward passes, as a long evaluation "
                  "does. steptrace.step() marks steps where the job's own are not seen.");
    detail_cut_short();
}

void steps_mark(void)
{
    if (!enter())
        return;
    /* A solver may go round many times before its first mark. */
    bool is_late = steps.settled && steps.claim != BY_MARK && steps.claim != BY_COLLECTIVE;
    if (steps.in_numbered_range || is_late)
        record_mark(text_of("step"));
    else
        offer(BY_MARK);
    leave();
}

void steps_expect_mark(void)
{
    if (!enter())
        return;
    steps.mark_expected |= !steps.settled;
    leave();
}

bool steps_numbered_begin(int64_t number)
{
    if (!enter())
        return false;
    bool first =
        !steps.settled && !steps.mark_expected && steps.claim < BY_OPTIMIZER && steps.counted <= 1;
    bool follows = steps.opened_by_range && !steps.in_numbered_range && number >= steps.number;
    if (first) {
        steps.settled = true;
        cross_boundary(BY_MARK, NO_STEP, number, BOUNDARY_RESTARTS);
    } else if (follows && number > steps.number) {
        cross_boundary(BY_MARK, steps.number, number, 0);
    }
    if (first || follows)
        steps.in_numbered_range = steps.opened_by_range = true;
    leave();
    return first || follows;
}

void steps_numbered_end(void)
{
    if (!enter())
        return;
    /* A profiler ends on an empty range. That step stays open for the other sources. */
    if (steps.in_numbered_range && steps.computed) {
        cross_boundary(BY_MARK, steps.number, steps.number + 1, 0);
        steps.opened_by_range = true;
        steps.computed_with_batch = steps.holds_batch = false;
    }
    steps.in_numbered_range = false;
    leave();
}

void steps_optimizer_end(uintptr_t optimizer)
{
    if (!enter())
        return;
    struct cycle *cycle = &steps.optimizers;
    bool is_new = member_set_add(&steps.known_optimizers, optimizer);
    steps.computed = true;
    if (is_new && steps.claim == BY_OPTIMIZER && !steps.settled &&
        (steps.first_optimizers += steps.backward_passes > 0) < OPTIMIZERS_PER_ITERATION) {
        cycle_close(cycle, optimizer);
        count_step(BY_OPTIMIZER, true);
    } else if (!cycle->closer || optimizer == cycle->closer || (is_new && steps.backward_passes) ||
               cycle_repeats(cycle, optimizer)) {
        cycle_close(cycle, optimizer);
        offer(BY_OPTIMIZER);
    }
    leave();
}

void steps_backward_end(void)
{
    if (!enter())
        return;
    count_pass();
    steps.backward_passes++;
    offer(BY_BACKWARD);
    leave();
}

void steps_loader_begin(void)
{
    if (!enter())
        return;
    /* A pipeline's loader must not make one step of all the tokens that were generated before. */
    if (!steps.holds_batch)
        steps.models_came_first = steps.claim == BY_MODEL && steps.counted >= WARM_UP_CALLS;
    else if (!steps.models_came_first || steps.claim != BY_MODEL)
        offer(steps.computed_with_batch ? BY_LOADER : BY_IDLE_LOADER);
    steps.holds_batch = steps.computed_with_batch = false;
    leave();
}

void steps_loader_end(bool gave_batch)
{
    if (!enter())
        return;
    steps.holds_batch |= gave_batch;
    leave();
}

void steps_model_begin(uintptr_t model)
{
    if (!model || !enter())
        return;
    struct cycle *cycle = &steps.models;
    if (model != cycle->closer && cycle_repeats(cycle, model) && steps.last_model) {
        cycle_close(cycle, steps.last_model);
        offer(BY_MODEL);
    }
    leave();
}

void steps_model_end(uintptr_t model)
{
    if (!enter())
        return;
    count_pass();
    if (model) {
        steps.last_model = model;
        if (model == steps.models.closer) {
            cycle_close(&steps.models, model);
            offer(BY_MODEL);
        }
    }
    leave();
}

bool steps_may_go_by_collectives(void)
{
    return steps.claim == BY_COLLECTIVE || (steps.claim == BY_NOTHING && !steps.settled);
}

/* It leaves alone what the other sources go by. */
static void end_collective_round(void)
{
    int64_t rounds = atomic_exchange(&steps.rounds_ending, 0);
    if (!rounds || !steps_may_go_by_collectives() || steps.in_numbered_range)
        return;
    bool afresh = rounds > 1 && steps.collective_steps < START_UP_ROUNDS;
    /* The rounds that it took to find the loop keep their numbers, and are one step. */
    int64_t ended = afresh ? recorder_settings()->first_step + rounds - 1 : steps.number;
    steps.collective_steps = afresh ? 1 : steps.collective_steps + 1;
    steps.settled = steps.collective_steps >= PROVISIONAL_STEPS;
    steps.claim = BY_COLLECTIVE;
    steps.number = ended + 1;
    detail_cross((struct boundary){sources[BY_COLLECTIVE], ended, steps.number,
                                   (afresh ? BOUNDARY_RESTARTS : 0) |
                                       (steps.settled ? 0 : BOUNDARY_PROVISIONAL)});
}

void steps_collective_begin(uint64_t call)
{
    if (!enter())
        return;
    end_collective_round();
    /* The layers of a first forward pass are a loop too. */
    if (steps.claim == BY_COLLECTIVE || !steps.models.round.count)
        steps.rounds_ending = period_add(&steps.collectives, call);
    leave();
}

void steps_wait_end(void)
{
    if (!steps.rounds_ending || !enter())
        return;
    end_collective_round();
    leave();
}

int64_t steps_open_number(void)
{
    return steps.number ? steps.number : recorder_settings()->first_step;
}

bool steps_outrank_models(void)
{
    return steps.claim > BY_MODEL;
}

bool steps_await_optimizer_news(void)
{
    return !steps.optimizer_expected && !steps.settled && steps.counted < 2;
}

void steps_expect_optimizer(void)
{
    steps.optimizer_expected = true;
}

void steps_stop_counting(void)
{
    if (!enter())
        return;
    steps.stopped = true;
    detail_forget_steps();
    leave();
}
