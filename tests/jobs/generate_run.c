/*
 * Writes the run of a made-up data-parallel job, with eight ranks to a node and a clock of its own
 * on each node. A step takes about 100 ms, and has four phases, two all-reduces, a glance and the
 * figures of memory and CPU time. In the second half, the straggler's forward takes 50 ms longer.
 * With `leak`, every rank keeps 4 KiB a step, and the straggler 8.
 * Usage: generate_run RUN RANKS STEPS STRAGGLER [leak]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/number_list.h"
#include "trace/writer.h"

#define START_NS 1700000000000000000LL
#define RANKS_A_NODE 8
#define MOST_SKEW_NS (2 * NS_PER_SECOND)
#define JITTER 0.02
#define EXTRA_NS (50 * NS_PER_MS)
#define TRANSFER_NS (4 * NS_PER_MS)
#define WAKING_NS (100 * NS_PER_US)
#define LEAK_BYTES 4096
#define WEIGHT_BYTES (64 << 20)
/* As the collector does. */
#define FLUSH_NS (200 * NS_PER_MS)

enum { BUCKETS = 2, MAIN_THREAD = 1 };
enum { STACK_MODEL = 1, STACK_DELAY, STACK_LEAK };

struct job {
    int64_t ranks, steps, straggler;
    bool leaks;
    char members[32];
    int64_t *finishes_ns; /* of each step's all-reduces */
};

/* One rank's step, up to its wait for the others. */
struct plan {
    int64_t begin_ns, forward_ns, backward_ns, issues_ns[BUCKETS];
};

struct pen {
    struct trace_writer *writer;
    int64_t ahead_ns, flushed_ns, step;
};

static int64_t vary(int64_t ns, double share, int64_t rank, int64_t step, int64_t what)
{
    int64_t key[] = {rank, step, what};
    double draw = (double)(text_hash((struct text){(const char *)key, sizeof key}) % 65536) / 65536;
    return (int64_t)((double)ns * (1 + share * draw));
}

static bool is_slow(const struct job *job, int64_t rank, int64_t step)
{
    return rank == job->straggler && step > job->steps / 2;
}

static int64_t finish_of(const struct job *job, int64_t rank, int64_t step, int bucket)
{
    return job->finishes_ns[step * BUCKETS + bucket] + vary(WAKING_NS, 1, rank, step, bucket);
}

static int64_t end_of(const struct job *job, int64_t rank, int64_t step)
{
    return finish_of(job, rank, step, BUCKETS - 1) + vary(8 * NS_PER_MS, JITTER, rank, step, 2);
}

static struct plan plan_of(const struct job *job, int64_t rank, int64_t step)
{
    struct plan plan = {end_of(job, rank, step - 1)};
    plan.forward_ns = plan.begin_ns + vary(NS_PER_MS, JITTER, rank, step, 3);
    plan.backward_ns = plan.forward_ns + vary(30 * NS_PER_MS, JITTER, rank, step, 4) +
                       (is_slow(job, rank, step) ? EXTRA_NS : 0);
    for (int i = 0; i < BUCKETS; i++)
        plan.issues_ns[i] = (i ? plan.issues_ns[i - 1] : plan.backward_ns) +
                            vary(28 * NS_PER_MS, JITTER, rank, step, 5 + i);
    return plan;
}

static void find_finishes(struct job *job)
{
    job->finishes_ns = xcalloc((size_t)(job->steps + 1) * BUCKETS, sizeof *job->finishes_ns);
    for (int64_t step = 1; step <= job->steps; step++) {
        int64_t *finishes_ns = &job->finishes_ns[step * BUCKETS];
        for (int64_t rank = 0; rank < job->ranks; rank++) {
            struct plan plan = plan_of(job, rank, step);
            for (int i = 0; i < BUCKETS; i++)
                finishes_ns[i] = MAX(finishes_ns[i], plan.issues_ns[i] + TRANSFER_NS);
        }
    }
}

static void put(struct pen *pen, int64_t ns, struct event event)
{
    if (ns - pen->flushed_ns >= FLUSH_NS) {
        trace_writer_flush(pen->writer);
        pen->flushed_ns = ns - (ns - pen->flushed_ns) % FLUSH_NS;
    }
    event.thread = MAIN_THREAD;
    event.thread_name = text_of("python");
    event.time_ns = ns + pen->ahead_ns;
    event.step = pen->step;
    trace_writer_add(pen->writer, &event);
}

/* PHASE_NONE only ends the one before. */
static void enter_phase(struct pen *pen, int64_t ns, enum phase phase)
{
    if (phase != PHASE_LOADER)
        put(pen, ns, (struct event){EVENT_SPAN_END});
    if (phase != PHASE_NONE)
        put(pen, ns, (struct event){EVENT_SPAN_BEGIN, .span = {0, SPAN_PHASE, phase}});
}

static struct event call_of(const struct job *job, int64_t step, int bucket, uint32_t stage)
{
    int64_t sequence = (step - 1) * BUCKETS + bucket;
    return (struct event){EVENT_COLLECTIVE,
                          .collective = {text_of("0"), text_of(job->members), text_of("all_reduce"),
                                         text_of("gloo"), stage, .call = (uint64_t)sequence + 1,
                                         sequence, -1, -1, WEIGHT_BYTES / BUCKETS, step}};
}

static void put_backward(struct pen *pen, const struct job *job, int64_t rank, struct plan plan)
{
    struct event events[3 * BUCKETS + 1];
    size_t count = 0;
    for (int i = 0; i < BUCKETS; i++) {
        for (uint32_t stage = COLLECTIVE_ISSUED; stage <= COLLECTIVE_FINISHED; stage++) {
            events[count] = call_of(job, pen->step, i, stage);
            events[count++].time_ns = stage == COLLECTIVE_FINISHED
                                          ? finish_of(job, rank, pen->step, i)
                                          : plan.issues_ns[i] + (int64_t)stage * NS_PER_US;
        }
    }
    events[count++] = (struct event){EVENT_SPAN_BEGIN, .time_ns = plan.issues_ns[BUCKETS - 1] + 1,
                                     .span = {1, SPAN_WAIT, .activity = ACTIVITY_COLLECTIVE_WAIT}};
    while (count) {
        struct event *first = events;
        for (size_t i = 1; i < count; i++)
            first = events[i].time_ns < first->time_ns ? &events[i] : first;
        put(pen, first->time_ns, *first);
        *first = events[--count];
    }
    put(pen, finish_of(job, rank, pen->step, BUCKETS - 1),
        (struct event){EVENT_SPAN_END, .span.slot = 1});
}

static void put_memory(struct pen *pen, const struct job *job, int64_t rank, int64_t ns)
{
    int64_t blocks = !job->leaks ? 0 : rank == job->straggler ? 2 : 1;
    int64_t kept = pen->step * blocks * LEAK_BYTES, live = WEIGHT_BYTES + kept;
    for (int counter = 0; counter <= MEMORY_OUTSIDE_TENSORS; counter++)
        put(pen, ns,
            (struct event){EVENT_COUNTER,
                           .counter = {text_of(memory_counter_name(counter)), text_of("bytes"),
                                       vary(1 << 30, 1e-3, rank, pen->step, 7)}});
    if (pen->step == 1)
        put(pen, ns,
            (struct event){EVENT_SITE,
                           .site = {{.stack = STACK_MODEL}, 0, 0, WEIGHT_BYTES, 1, WEIGHT_BYTES}});
    put(pen, ns,
        (struct event){EVENT_SITE, .site = {{.stack = STACK_LEAK},
                                            blocks * LEAK_BYTES,
                                            blocks,
                                            kept,
                                            pen->step * blocks,
                                            kept}});
    put(pen, ns,
        (struct event){
            EVENT_POOL,
            .pool = {
                .allocated_bytes = blocks * LEAK_BYTES, live, pen->step * blocks + 1, live, -1}});
}

static void put_step(struct pen *pen, const struct job *job, int64_t rank)
{
    int64_t step = pen->step, end_ns = end_of(job, rank, step);
    struct plan plan = plan_of(job, rank, step);
    int64_t reduced_ns = finish_of(job, rank, step, BUCKETS - 1);
    int64_t wait_ns = reduced_ns - plan.issues_ns[BUCKETS - 1] - 1;
    int64_t work_ns = end_ns - plan.begin_ns - wait_ns;
    enter_phase(pen, plan.begin_ns, PHASE_LOADER);
    enter_phase(pen, plan.forward_ns, PHASE_FORWARD);
    put(pen, plan.forward_ns,
        (struct event){EVENT_SAMPLE,
                       .sample = {is_slow(job, rank, step) ? STACK_DELAY : STACK_MODEL,
                                  SAMPLE_GLANCE, THREAD_RUNNABLE, end_ns - plan.begin_ns,
                                  PHASE_FORWARD}});
    enter_phase(pen, plan.backward_ns, PHASE_BACKWARD);
    put_backward(pen, job, rank, plan);
    enter_phase(pen, reduced_ns, PHASE_OPTIMIZER);
    enter_phase(pen, end_ns, PHASE_NONE);
    put_memory(pen, job, rank, end_ns);
    put(pen, end_ns,
        (struct event){EVENT_THREAD_TIME, .thread_time = {end_ns - plan.begin_ns, work_ns}});
    struct step summary = {
        .count = 1,
        .begin_ns = plan.begin_ns + pen->ahead_ns,
        .next = step + 1,
        .source = STEPS_BY_OPTIMIZER,
        .flags = STEP_SCHEDULER_KNOWN | (step == 1 ? STEP_HOLDS_START_UP : 0),
        .phase_ns = {0, plan.forward_ns - plan.begin_ns, plan.backward_ns - plan.forward_ns,
                     reduced_ns - plan.backward_ns, end_ns - reduced_ns},
        .thread = MAIN_THREAD,
        .activity_ns = {work_ns, [ACTIVITY_COLLECTIVE_WAIT] = wait_ns},
        .on_cpu_ns = work_ns,
    };
    put(pen, end_ns, (struct event){EVENT_STEP, .summary = summary});
}

static int write_rank(const struct job *job, const char *run, int64_t rank, struct error *err)
{
    struct pen pen = {.ahead_ns = START_NS + rank / RANKS_A_NODE * 618033989 % MOST_SKEW_NS};
    struct process process;
    process_init(&process);
    snprintf(process.host, sizeof process.host, "node%" PRId64, rank / RANKS_A_NODE);
    STRING_COPY(process.facts.launch, process.host);
    STRING_COPY(process.facts.job, "generated");
    STRING_COPY(process.title, "train.py");
    STRING_COPY(process.device, "cpu");
    process.id.pid = 1000 + rank % RANKS_A_NODE;
    process.facts.rank = rank;
    process.facts.world_size = job->ranks;
    process.facts.rank_source = RANK_FROM_PROCESS_GROUP;
    process.step_source = STEPS_BY_OPTIMIZER;
    process.begin_ns = pen.ahead_ns;
    if (!(pen.writer = trace_writer_open(run, &process, err)))
        return -1;
    for (uint32_t stack = STACK_MODEL; stack <= STACK_LEAK; stack++)
        trace_writer_define(pen.writer, &(struct frame){stack, NO_STACK, 10 * stack, false,
                                                        text_of("train"), text_of("train.py")});
    for (pen.step = 1; pen.step <= job->steps; pen.step++)
        put_step(&pen, job, rank);
    process.end_ns = pen.ahead_ns + end_of(job, rank, job->steps);
    process.ended = process.facts.exited = true;
    process.facts.exit_code = 0;
    trace_writer_flush(pen.writer);
    const struct error *failure = trace_writer_failure(pen.writer);
    int result = failure ? error_set(err, "%s", failure->message) : 0;
    trace_writer_close(pen.writer);
    return result;
}

int main(int count, char **words)
{
    if (count < 5 || number_parse(words[2]) < 1 || number_parse(words[3]) < 1)
        return fputs("Usage: generate_run RUN RANKS STEPS STRAGGLER [leak]\n", stderr), 2;
    struct job job = {number_parse(words[2]), number_parse(words[3]), number_parse(words[4]),
                      count > 5};
    snprintf(job.members, sizeof job.members, "0-%" PRId64, job.ranks - 1);
    find_finishes(&job);
    struct error err;
    int result = files_make_directory(words[1], &err);
    for (int64_t rank = 0; result == 0 && rank < job.ranks; rank++)
        result = write_rank(&job, words[1], rank, &err);
    if (result < 0)
        fprintf(stderr, "%s\n", err.message);
    free(job.finishes_ns);
    return result < 0;
}
