#include "collector/sampled_thread.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "collector/python_reader.h"
#include "collector/thread_look.h"

/* A tick that is this much overdue fell in the kernel. */
#define OVERDUE_NS (100 * NS_PER_US)
#define MAX_RECORDS_AT_ONCE 64
/* One look stands for no more than this, or one period. */
#define MAX_POLLED_NS (100 * NS_PER_MS)

/* From 0 up to `limit`. It only has to be out of step with the job. */
static int64_t scatter(int64_t limit)
{
    static uint64_t state;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int64_t)(state >> 33) % limit;
}

static void post(struct sampling *sampling, const struct sampled_thread *thread,
                 int64_t monotonic_ns, uint32_t stack, int64_t weight_ns)
{
    struct event event = {EVENT_SAMPLE, thread->id,
                          watched_keep(sampling->watched, text_of(thread->name)),
                          monotonic_ns + sampling->epoch_offset_ns,
                          .sample = {stack, SAMPLE_CPU, THREAD_RUNNABLE, weight_ns}};
    watched_post(sampling->watched, &event);
    sampling->posted_ns += weight_ns;
}

void sampled_thread_post_missed(struct sampling *sampling, const struct sampled_thread *thread,
                                int64_t weight_ns)
{
    post(sampling, thread, clock_ns(CLOCK_MONOTONIC), sample_stack_missed(sampling->watched),
         weight_ns);
}

/* A clock that sees the kernel needs no checks. */
static void expect_tick(struct sampled_thread *thread, int64_t now_ns, int64_t cpu_ns)
{
    thread->checked_cpu_ns = cpu_ns;
    thread->due_ns = thread->clock.sees_kernel
                         ? INT64_MAX
                         : now_ns + MAX(thread->next_tick_ns - cpu_ns, 0) + OVERDUE_NS * 3 / 2;
}

/* The first tick comes at a random time, so that threads shorter than a period get their share. */
int sampled_thread_start_clock(struct sampling *sampling, struct sampled_thread *thread)
{
    int64_t period_ns = sample_rate_period_ns(&sampling->rate);
    int64_t first_ns = MAX(scatter(period_ns), 2 * OVERDUE_NS);
    int cause = task_clock_open(&thread->clock, thread->id, first_ns);
    if (cause)
        return cause;
    thread->is_polled = false;
    thread->clock_period_ns = thread->next_tick_ns = first_ns;
    thread->posted_until_ns = first_ns - period_ns;
    expect_tick(thread, clock_ns(CLOCK_MONOTONIC), 0);
    return 0;
}

void sampled_thread_start_polling(struct sampled_thread *thread, int64_t cpu_ns)
{
    thread->is_polled = true;
    thread->posted_until_ns = thread->checked_cpu_ns = cpu_ns;
    thread->due_ns = 0;
}

void sampled_thread_stop(struct sampled_thread *thread)
{
    task_clock_close(&thread->clock);
    thread->is_polled = false;
    thread->due_ns = INT64_MAX;
}

void sampled_thread_follow_rate(struct sampling *sampling, struct sampled_thread *thread)
{
    int64_t period_ns = sample_rate_period_ns(&sampling->rate);
    if (!thread->clock.buffer || thread->clock_period_ns == period_ns)
        return;
    task_clock_set_period(&thread->clock, period_ns);
    int64_t cpu_ns = task_clock_read(&thread->clock);
    thread->clock_period_ns = period_ns;
    thread->next_tick_ns = cpu_ns + period_ns;
    expect_tick(thread, clock_ns(CLOCK_MONOTONIC), cpu_ns);
}

/* Ticks before this one that left no record were lost, or fell in the kernel. */
static void post_skipped(struct sampling *sampling, struct sampled_thread *thread,
                         const struct clock_record *tick)
{
    int64_t period_ns = sample_rate_period_ns(&sampling->rate);
    int64_t skipped = (tick->cpu_ns - thread->next_tick_ns + period_ns / 2) / period_ns;
    if (skipped <= 0)
        return;
    bool lost = thread->clock.overflowed || thread->clock.sees_kernel;
    sampling->rate.lost += thread->clock.overflowed ? skipped : 0;
    thread->clock.overflowed = false;
    post(sampling, thread, tick->monotonic_ns,
         lost ? sample_stack_missed(sampling->watched) : sample_stack_kernel(sampling->watched),
         skipped * period_ns);
    thread->posted_until_ns += skipped * period_ns;
}

static void take_tick(struct sampling *sampling, struct sampled_thread *thread,
                      const struct clock_record *tick)
{
    uint32_t stack =
        sample_stack(&sampling->stacks, sampling->watched, thread->id, &thread->clock, tick);
    post_skipped(sampling, thread, tick);
    if (tick->cpu_ns > thread->posted_until_ns) {
        post(sampling, thread, tick->monotonic_ns, stack, tick->cpu_ns - thread->posted_until_ns);
        thread->posted_until_ns = tick->cpu_ns;
    }
    sampling->rate.taken++;
    thread->next_tick_ns = tick->cpu_ns + thread->clock_period_ns;
    expect_tick(thread, tick->monotonic_ns, tick->cpu_ns);
}

void sampled_thread_drain(struct sampling *sampling, struct sampled_thread *thread)
{
    struct clock_record record;
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC);
    bool ticked = false;
    /* At a high rate, records come as fast as they are taken. */
    for (int i = 0; i < MAX_RECORDS_AT_ONCE && task_clock_next(&thread->clock, &record); i++) {
        if (record.kind == CLOCK_NEW_THREAD) {
            ARRAY_RESERVE(sampling->new_threads, sampling->new_capacity, sampling->new_count + 1);
            sampling->new_threads[sampling->new_count++] = record.new_thread;
        } else if (record.kind == CLOCK_THREAD_ENDED) {
            thread->ended = true;
        } else {
            ticked = true;
            take_tick(sampling, thread, &record);
            if (record.monotonic_ns > until_ns)
                break;
        }
    }
    if (thread->ended)
        sampled_thread_stop(thread);
    else if (ticked)
        sampled_thread_follow_rate(sampling, thread);
}

/* An ordinary user gets no record of a tick in the kernel, but can tell when it was due. */
static void check_for_kernel_tick(struct sampling *sampling, struct sampled_thread *thread)
{
    int64_t cpu_ns = task_clock_read(&thread->clock), now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t overdue_ns = cpu_ns - thread->next_tick_ns;
    int64_t period_ns = sample_rate_period_ns(&sampling->rate);
    if (task_clock_has_records(&thread->clock)) {
        sampled_thread_drain(sampling, thread);
    } else if (overdue_ns >= OVERDUE_NS) {
        int64_t late_ns = overdue_ns % thread->clock_period_ns;
        take_tick(sampling, thread,
                  &(struct clock_record){CLOCK_TICK, 0, now_ns - late_ns, cpu_ns - late_ns, true});
        thread->clock.overflowed = false;
        sampled_thread_follow_rate(sampling, thread);
    } else if (cpu_ns > thread->checked_cpu_ns) {
        expect_tick(thread, now_ns, cpu_ns);
    } else {
        /* All idle threads are checked at the same moments, so the collector wakes once. */
        thread->due_ns = (now_ns / period_ns + 1) * period_ns;
    }
}

/* CPU time waits for the next look that finds the thread running. */
static void poll_thread(struct sampling *sampling, struct sampled_thread *thread)
{
    int64_t pid = sampling->watched->process.id.pid, now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t period_ns = sample_rate_period_ns(&sampling->rate);
    int64_t cpu_ns = thread_cpu_ns(pid, thread->id);
    thread->due_ns = now_ns + period_ns / 2 + scatter(period_ns);
    sampling->rate.taken++;
    bool has_run = cpu_ns > thread->checked_cpu_ns;
    thread->checked_cpu_ns = cpu_ns;
    struct thread_look look;
    if (!has_run || !thread_look(pid, thread->id, &look) || !look.is_runnable)
        return;
    post(sampling, thread, now_ns, python_reader_stack(sampling->watched, thread->id),
         MIN(cpu_ns - thread->posted_until_ns, MAX(MAX_POLLED_NS, 2 * period_ns)));
    thread->posted_until_ns = cpu_ns;
}

void sampled_thread_check(struct sampling *sampling, struct sampled_thread *thread)
{
    if (thread->is_polled)
        poll_thread(sampling, thread);
    else if (thread->clock.buffer)
        check_for_kernel_tick(sampling, thread);
}
