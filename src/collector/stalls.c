#include "collector/stalls.h"

#include "base/median.h"
#include "collector/loops.h"
#include "collector/python_reader.h"
#include "collector/tasks.h"
#include "model/tasks.h"

#define DEFAULT_LIMIT_NS (10 * NS_PER_SECOND)
#define USUAL_STEPS_IN_LIMIT 3
#define LOOKS_PER_LIMIT 10
#define SHORTEST_LOOK_PAUSE_NS (50 * NS_PER_MS)
#define LONGEST_LOOK_PAUSE_NS NS_PER_SECOND
/* After a longer silence this collector was frozen, most likely with the whole job. */
#define FROZEN_NS (2 * NS_PER_SECOND)
/* The time that a process may take to die of a timeout or a signal. */
#define DYING_NS (10 * NS_PER_SECOND)
#define MAX_THREADS_WRITTEN 64

void stalls_init(struct stalls *stalls, struct watched *watched, const struct step_fold *fold)
{
    *stalls = (struct stalls){
        watched, fold, {watched->process.begin_ns}, .checked_ns = watched->process.begin_ns};
}

static void go_on(struct stalls *stalls)
{
    stalls->progress.made_ns = stalls->watched->now.time_ns;
    stalls->watched->process.stall = stalls->latest = (struct stall){0};
    stalls->broken_ns = 0;
}

static void begin_work(struct stalls *stalls)
{
    if (!stalls->work_began_ns)
        work_counters_set_judged(stalls->watched->process.id.pid, true);
    stalls->work_began_ns = stalls->watched->now.time_ns;
}

static bool is_worker(const struct stalls *stalls)
{
    return stalls->watched->process.facts.role == ROLE_LOADER_WORKER;
}

void stalls_take_phase(struct stalls *stalls, const struct span *begun)
{
    go_on(stalls);
    if (begun->phase == PHASE_FORWARD)
        stalls->flags |= STALL_CALLS_MODEL;
    else if (begun->phase == PHASE_BACKWARD || begun->phase == PHASE_OPTIMIZER)
        stalls->flags |= STALL_TRAINS;
    if (begun->phase == PHASE_BACKWARD)
        stalls->backward_stack = begun->stack;
    if (!stalls->work_began_ns && (stalls->flags || is_worker(stalls)))
        begin_work(stalls);
}

void stalls_take_step(struct stalls *stalls, bool afresh)
{
    go_on(stalls);
    if (afresh)
        stalls->step_count = 0;
    if (stalls->work_began_ns)
        stalls->step_ns[stalls->step_count++ % RECENT_STEPS] =
            stalls->watched->now.time_ns - stalls->work_began_ns;
    begin_work(stalls);
}

static bool has_stall_in_mind(const struct stalls *stalls)
{
    return stalls->watched->process.stall.since_ns ||
           (stalls->latest.since_ns && stalls->watched->now.time_ns - stalls->lapsed_ns < DYING_NS);
}

/* What a process does after a timeout or an interrupt does not end its stall. */
static void break_off(struct stalls *stalls)
{
    stalls->broken_ns = stalls->watched->now.time_ns;
    stalls->watched->process.stall = stalls->latest;
}

void stalls_take_call(struct stalls *stalls, const struct collective *call)
{
    const struct event *now = &stalls->watched->now;
    uint32_t issuer = last_calls_take(&stalls->calls, call, now->thread);
    /* Some frameworks queue all device work from a thread of their own. */
    if (!collective_is_on_device(call) && issuer != step_fold_thread(stalls->fold) &&
        step_fold_phase_of(stalls->fold, issuer) == PHASE_NONE)
        return;
    if (call->failed && has_stall_in_mind(stalls))
        break_off(stalls);
    else if (call->stage == COLLECTIVE_FINISHED && !call->failed)
        go_on(stalls);
    else if (call->stage == COLLECTIVE_ISSUED)
        stalls->progress.made_ns = now->time_ns;
}

/* A traceback, or the stack of a signal handler, passes through the line that it cut short. */
static bool passes_stalled_line(const struct stalls *stalls, uint32_t stack)
{
    const struct stacks *tree = &stalls->watched->frames.tree;
    struct frame stalled, frame;
    if (!stacks_frame(tree, stalls->stack, &stalled))
        return false;
    for (; stacks_frame(tree, stack, &frame); stack = frame.caller)
        if (frame.line == stalled.line && text_equal(frame.file, stalled.file))
            return true;
    return false;
}

void stalls_take_failure(struct stalls *stalls, uint32_t stack)
{
    if (has_stall_in_mind(stalls) &&
        (stalls->broken_ns || ending_is_by_keyboard(&stalls->watched->process.ending) ||
         passes_stalled_line(stalls, stack)))
        break_off(stalls);
    else
        go_on(stalls);
}

static int64_t limit_ns(const struct stalls *stalls)
{
    int64_t chosen_ns = stalls->watched->process.facts.host.hang_after_ns;
    if (chosen_ns || !stalls->step_count)
        return chosen_ns ? chosen_ns : DEFAULT_LIMIT_NS;
    int64_t usual_ns = median_of_few(stalls->step_ns, MIN(stalls->step_count, RECENT_STEPS));
    return MAX(DEFAULT_LIMIT_NS, USUAL_STEPS_IN_LIMIT * usual_ns);
}

static void write_thread(struct watched *watched, struct python_thread thread)
{
    struct task_status status;
    if (!task_read_status(watched->process.id.pid, thread.thread, &status))
        return;
    struct sample sample = {thread.stack, SAMPLE_STALL,
                            task_read_state(watched->process.id.pid, thread.thread)};
    watched_write_for_thread(watched, &(struct event){EVENT_SAMPLE, thread.thread,
                                                      text_of(status.name), .sample = sample});
}

static void write_snapshot(struct stalls *stalls, struct stall stall, uint32_t stack)
{
    struct watched *watched = stalls->watched;
    /* Readers know a snapshot's events by their time. */
    if (watched->now.time_ns == stalls->snapshot_ns)
        watched->now.time_ns++;
    struct python_thread threads[MAX_THREADS_WRITTEN];
    size_t count = python_reader_all(watched, threads, COUNT_OF(threads));
    write_thread(watched, (struct python_thread){stall.thread, stack});
    for (size_t i = 0; i < count; i++)
        if (threads[i].thread != stall.thread)
            write_thread(watched, threads[i]);
    last_calls_write(&stalls->calls, watched);
    watched->process.stall = stalls->latest = stall;
    watched->process.snapshot_ns = stalls->snapshot_ns = watched->now.time_ns;
    stalls->stack = stack;
    stalls->broken_ns = 0;
}

/* `state` is that of `stall.thread`. */
static void declare(struct stalls *stalls, struct stall stall, enum thread_state state,
                    int64_t now_ns)
{
    struct watched *watched = stalls->watched;
    /* A host spins while it waits for its device. */
    bool computes = state == THREAD_RUNNABLE && stall.activity != ACTIVITY_COLLECTIVE_WAIT &&
                    !last_calls_await_device(&stalls->calls);
    bool may_be_slow =
        state == THREAD_IN_IO || (computes && !stalls->step_count && !is_worker(stalls));
    if (may_be_slow && !watched->process.facts.host.hang_after_ns &&
        !watched->process.stall.since_ns &&
        now_ns - stall.since_ns < STALL_PATIENCE * stall.limit_ns)
        return;
    uint32_t stack = python_reader_stack(watched, stall.thread);
    /* A process that is being killed loses its stacks first. */
    if (!stack && stalls->stack && watched->process.stall.since_ns)
        return;
    if (stall.phase != PHASE_NONE || loops_hold_both(&watched->frames.tree, stalls->backward_stack,
                                                     stack, watched->process.id.pid))
        stall.flags |= STALL_IN_LOOP;
    if (computes && !(stall.flags & STALL_IN_LOOP))
        stalls->progress.made_ns = now_ns;
    else
        write_snapshot(stalls, stall, stack);
}

static void look(struct stalls *stalls, int64_t limit, int64_t now_ns)
{
    struct process *process = &stalls->watched->process;
    struct stall stall = {.limit_ns = limit,
                          stalls->watched->now.step,
                          stalls->flags,
                          step_fold_thread(stalls->fold)};
    enum thread_state state = task_read_state(process->id.pid, stall.thread);
    if (state == THREAD_UNKNOWN)
        state = task_read_state(process->id.pid, stall.thread = (uint32_t)process->id.pid);
    if (state == THREAD_UNKNOWN)
        return;
    stall.phase = step_fold_phase_of(stalls->fold, stall.thread);
    stall.activity = step_fold_activity(stalls->fold);

    bool was_stopped = stalls->stopped, starts_up = !stalls->work_began_ns && !is_worker(stalls);
    stalls->stopped = state == THREAD_STOPPED;
    if (was_stopped && !stalls->stopped)
        stalls->progress.made_ns = now_ns;
    /* Libraries may spin while they wait, and then work that others do is not ours. */
    if (stall.activity != ACTIVITY_COLLECTIVE_WAIT)
        progress_take_counters(&stalls->progress,
                               work_counters_read(process->id.pid, stall.thread, starts_up),
                               starts_up || stall.phase == PHASE_COMPILE, limit, now_ns);

    stall.since_ns = progress_last_ns(&stalls->progress);
    if (now_ns - stall.since_ns < limit)
        return;
    if (process->stall.since_ns) {
        /* Each snapshot comes at twice the age of the last, so a long stall takes little room. */
        stall.since_ns = process->stall.since_ns;
        if (was_stopped == stalls->stopped &&
            now_ns - stall.since_ns < 2 * (stalls->snapshot_ns - stall.since_ns))
            return;
    }
    declare(stalls, stall, state, now_ns);
}

void stalls_inherit(struct stalls *stalls, struct stall stall)
{
    struct watched *watched = stalls->watched;
    watched->process.stall = stalls->latest = stall;
    stalls->snapshot_ns = watched->process.snapshot_ns;
    stalls->progress.made_ns = stall.since_ns ?: watched->now.time_ns;
    stalls->inherited_ns = stall.since_ns;
    stalls->broken_ns = 0;
}

void stalls_check(struct stalls *stalls, int64_t now_ns)
{
    struct process *process = &stalls->watched->process;
    if (now_ns - stalls->checked_ns > FROZEN_NS && !process->stall.since_ns)
        stalls->progress.made_ns = now_ns;
    stalls->checked_ns = now_ns;
    /* To a new collector, every line and counter looks like progress. */
    if (stalls->inherited_ns == stalls->progress.made_ns)
        return;
    if (stalls->broken_ns && now_ns - stalls->broken_ns < DYING_NS)
        return;
    if (process->stall.since_ns &&
        (stalls->broken_ns ||
         now_ns - progress_last_ns(&stalls->progress) < process->stall.limit_ns)) {
        process->stall = (struct stall){0};
        stalls->lapsed_ns = now_ns;
    }
    if (now_ns < stalls->look_due_ns || process->ending.gone_ns)
        return;
    int64_t limit = limit_ns(stalls);
    int64_t pause_ns =
        MAX(MIN(limit / LOOKS_PER_LIMIT, LONGEST_LOOK_PAUSE_NS), SHORTEST_LOOK_PAUSE_NS);
    if (process->stall.since_ns)
        pause_ns *= 4;
    if (now_ns - stalls->progress.made_ns >= pause_ns)
        look(stalls, limit, now_ns);
    else
        stalls->stopped = false;
    int64_t limit_due_ns = progress_last_ns(&stalls->progress) + limit;
    stalls->look_due_ns = now_ns + pause_ns;
    if (limit_due_ns > now_ns)
        stalls->look_due_ns = MIN(stalls->look_due_ns, limit_due_ns);
}

static bool left_of_its_own_accord(const struct process *process)
{
    int64_t number = process->exit_signal;
    return process->exit_code == 0 || !process->ending.gone_ns ||
           (number > 0 && number != SIGABRT && number != SIGALRM && !signal_asks_to_stop(number));
}

void stalls_end(struct stalls *stalls)
{
    struct watched *watched = stalls->watched;
    if (stalls->broken_ns && has_stall_in_mind(stalls))
        watched->process.stall = stalls->latest;
    else if (left_of_its_own_accord(&watched->process))
        watched->process.stall = (struct stall){0};
    if (watched->process.stall.since_ns || !stalls->calls.texts.count)
        return;
    if (watched->now.time_ns == stalls->snapshot_ns)
        watched->now.time_ns++;
    last_calls_write(&stalls->calls, watched);
    watched->process.snapshot_ns = watched->now.time_ns;
}

void stalls_free(struct stalls *stalls)
{
    work_counters_set_judged(stalls->watched->process.id.pid, false);
    last_calls_free(&stalls->calls);
}
