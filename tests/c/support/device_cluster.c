#include "device_cluster.h"

#include <stdlib.h>

#include "check.h"
#include "cluster.h"
#include "model/device_counter.h"

#define MS NS_PER_MS
#define STEPS 40
#define UNCOUNTED_STEPS 5
#define STAGES 4
#define MICRO_BATCHES 4
#define MAX_EVENTS 8192
/* A host queues work in this share of the time that it takes. */
#define QUEUEING 0.2

struct card {
    int64_t host_ns, compute_ns, link_ns; /* how far each has got */
    int64_t step_begin_ns, done_ns[STEPS + 1];
    struct event *events;
    size_t count;
};

struct job {
    const struct device_cluster *plan;
    struct card cards[DEVICE_RANKS];
    int step;
    uint64_t calls;
};

static bool is_slow(const struct job *job, int rank)
{
    return job->plan->slow_ranks >> rank & 1;
}

static int64_t stamp(const struct job *job, int rank, int64_t ns)
{
    return CLUSTER_START_NS + ns + (rank >= DEVICE_RANKS / 2 ? job->plan->second_node_ahead_ns : 0);
}

static struct event *add(struct job *job, int rank, enum event_kind kind, int64_t ns)
{
    struct card *card = &job->cards[rank];
    card->events[card->count] = (struct event){kind, 1, .time_ns = stamp(job, rank, ns), job->step};
    return &card->events[card->count++];
}

static void compute(struct job *job, int rank, int64_t ns)
{
    struct card *card = &job->cards[rank];
    int key[] = {rank, job->step};
    double jitter =
        (double)(text_hash((struct text){(const char *)key, sizeof key}) % 1024) / 102400;
    int64_t begin_ns = MAX(card->compute_ns, card->host_ns);
    card->host_ns += (int64_t)((double)ns * QUEUEING);
    card->compute_ns =
        begin_ns +
        (int64_t)((double)ns * (1 + jitter + (is_slow(job, rank) ? job->plan->slow_card : 0)));
    if (job->plan->with_tasks)
        add(job, rank, EVENT_DEVICE_TASK, card->compute_ns)->device_task = (struct device_task){
            {DEVICE_NPU}, .begin_ns = stamp(job, rank, begin_ns), .issuing_step = job->step};
}

static void add_call(struct job *job, int rank, struct collective call, int64_t start_ns,
                     int64_t finish_ns)
{
    int64_t times[] = {job->cards[rank].host_ns, start_ns, finish_ns};
    if (job->plan->times_transfers_only) {
        times[COLLECTIVE_STARTED] = MAX(finish_ns - MS / 10, start_ns);
        times[COLLECTIVE_ISSUED] = MIN(times[COLLECTIVE_ISSUED], times[COLLECTIVE_STARTED]);
        times[COLLECTIVE_FINISHED] += MS / 50;
    }
    /* A device's queue holds so many tasks, which take longer on a slow one. */
    int64_t queue_ns = (int64_t)(20 * MS * (1 + (is_slow(job, rank) ? job->plan->slow_card : 0)));
    if (job->plan->issues_late)
        times[COLLECTIVE_ISSUED] = MAX(times[COLLECTIVE_ISSUED], start_ns - queue_ns);
    times[COLLECTIVE_STARTED] += rank * job->plan->card_error_ns;
    times[COLLECTIVE_FINISHED] += rank * job->plan->card_error_ns;
    call.issuing_step = job->step;
    call.group = text_of("world");
    call.members = text_of("0-7");
    call.call = ++job->calls;
    call.bytes = 1 << 20;
    call.device.kind = DEVICE_NPU;
    for (; call.stage <= (job->plan->untimed ? COLLECTIVE_ISSUED : COLLECTIVE_FINISHED);
         call.stage++) {
        call.time_is_doubtful =
            call.stage == COLLECTIVE_STARTED && job->step == job->plan->doubtful_step;
        add(job, rank, EVENT_COLLECTIVE, times[call.stage])->collective = call;
    }
}

static void all_reduce(struct job *job, int64_t sequence, int64_t transfer_ns, bool blocks)
{
    int64_t finish_ns = 0;
    for (struct card *card = job->cards; card < job->cards + DEVICE_RANKS; card++) {
        card->link_ns = MAX(card->link_ns, card->compute_ns);
        finish_ns = MAX(finish_ns, card->link_ns + transfer_ns);
    }
    for (int rank = 0; rank < DEVICE_RANKS; rank++) {
        struct card *card = &job->cards[rank];
        add_call(
            job, rank,
            (struct collective){.operation = text_of("all_reduce"), .sequence = sequence, -1, -1},
            card->link_ns, finish_ns);
        card->link_ns = finish_ns;
        card->compute_ns = blocks ? finish_ns : card->compute_ns;
    }
}

static void reduce_in_buckets(struct job *job)
{
    int buckets = job->plan->buckets;
    for (int bucket = 0; bucket < buckets; bucket++) {
        for (int rank = 0; rank < DEVICE_RANKS; rank++)
            compute(job, rank, (bucket ? 0 : 30 * MS) + 60 * MS / buckets);
        all_reduce(job, (int64_t)job->step * buckets + bucket, 12 * MS / buckets,
                   job->plan->blocking || bucket == buckets - 1);
    }
}

static void pass_on(struct job *job, int from, int to, int batch)
{
    struct card *sender = &job->cards[from], *receiver = &job->cards[to];
    int64_t finish_ns = MAX(sender->compute_ns, receiver->compute_ns) + MS / 10;
    int64_t sequence = (int64_t)job->step * MICRO_BATCHES + batch;
    receiver->host_ns = MIN(receiver->host_ns, receiver->compute_ns);
    add_call(job, from,
             (struct collective){
                 .operation = text_of("send"), .pattern = PATTERN_SEND, .sequence = sequence, to},
             sender->compute_ns, finish_ns);
    add_call(
        job, to,
        (struct collective){
            .operation = text_of("recv"), .pattern = PATTERN_RECEIVE, .sequence = sequence, from},
        receiver->compute_ns, finish_ns);
    sender->compute_ns = receiver->compute_ns = finish_ns;
}

/* What one replica has more, the other has less, so the work in all is that of an even job. */
static double batch_length(const struct job *job, int replica, int batch)
{
    uint64_t seed = (uint64_t)job->step * 7919;
    bool is_long = false;
    for (int i = 0; i <= batch; i++)
        is_long = random_below(&seed, 1000) < 500;
    return 1 + (is_long == replica ? job->plan->uneven : -job->plan->uneven);
}

static void run_pipelines(struct job *job)
{
    for (struct card *card = job->cards; card < job->cards + DEVICE_RANKS; card++)
        card->compute_ns = MAX(card->compute_ns, card->host_ns);
    for (int backward = 0; backward < 2; backward++) {
        for (int batch = 0; batch < MICRO_BATCHES; batch++) {
            for (int i = 0; i < DEVICE_RANKS; i++) {
                int rank = backward ? DEVICE_RANKS - 1 - i : i;
                compute(job, rank,
                        (int64_t)(batch_length(job, rank % 2, batch) * (10 * MS << backward)));
                if (i < 2 * (STAGES - 1))
                    pass_on(job, rank, backward ? rank - 2 : rank + 2, batch);
            }
        }
    }
    all_reduce(job, job->step, 3 * MS, true);
}

static void end_step(struct job *job, int rank, int64_t lag_ns)
{
    struct card *card = &job->cards[rank];
    compute(job, rank, 2 * MS);
    card->done_ns[job->step] = card->compute_ns;
    card->host_ns = MAX(card->host_ns, card->done_ns[MAX(job->step - job->plan->steps_ahead, 0)]);
    struct step *step = &add(job, rank, EVENT_STEP, card->host_ns)->summary;
    *step = (struct step){1, stamp(job, rank, card->step_begin_ns), job->step + 1,
                          STEPS_BY_OPTIMIZER, .thread = 1};
    step->flags = (job->plan->times_transfers_only ? 0 : STEP_SCHEDULER_KNOWN) |
                  (job->step == 1 ? STEP_HOLDS_START_UP : 0) |
                  (job->plan->with_tasks ? STEP_DETAILED : 0);
    step->on_cpu_ns = card->host_ns - card->step_begin_ns;
    step->activity_ns[ACTIVITY_LOADER] = job->plan->loader_ns;
    step->activity_ns[ACTIVITY_NONE] = step->on_cpu_ns - lag_ns - job->plan->loader_ns;
    step->activity_ns[job->plan->lags_in] += lag_ns;
    card->step_begin_ns = card->host_ns;
}

static void add_rank(struct memory_source *memory, const struct job *job, int rank)
{
    const struct card *card = &job->cards[rank];
    struct process *process = memory_source_process(memory, ROLE_RANK, rank, 100 + rank);
    STRING_COPY(process->host, rank < DEVICE_RANKS / 2 ? "node0" : "node1");
    process->step_source = STEPS_BY_OPTIMIZER;
    process->begin_ns = stamp(job, rank, 0);
    process->end_ns = stamp(job, rank, card->compute_ns);
    memory_source_add(memory, EVENT_COUNTER, process->begin_ns)->counter = (struct counter){
        text_of(DEVICE_THROTTLED_NAME), .value = job->plan->throttled && is_slow(job, rank)};
    for (size_t i = 0; i < card->count; i++)
        *memory_source_add(memory, EVENT_MARK, card->events[i].time_ns) = card->events[i];
    memory_source_sort(memory, (size_t)rank);
}

struct source *device_cluster_run(const struct device_cluster *cluster, double *ns)
{
    struct job job = {cluster};
    for (int rank = 0; rank < DEVICE_RANKS; rank++)
        job.cards[rank].events = xcalloc(MAX_EVENTS, sizeof(struct event));
    for (job.step = 1; job.step <= STEPS; job.step++) {
        for (int rank = 0; rank < DEVICE_RANKS; rank++)
            job.cards[rank].host_ns +=
                cluster->loader_ns + (is_slow(&job, rank) ? cluster->host_lag_ns : 0);
        (cluster->is_pipeline ? run_pipelines : reduce_in_buckets)(&job);
        for (int rank = 0; rank < DEVICE_RANKS; rank++)
            end_step(&job, rank, is_slow(&job, rank) ? cluster->host_lag_ns : 0);
    }
    *ns = (double)(job.cards[0].done_ns[STEPS] - job.cards[0].done_ns[UNCOUNTED_STEPS]);
    struct memory_source *memory = memory_source_new();
    for (int rank = 0; rank < DEVICE_RANKS; rank++) {
        add_rank(memory, &job, rank);
        free(job.cards[rank].events);
    }
    return &memory->source;
}
