#include "cluster.h"

#include <stdio.h>
#include <stdlib.h>

static int64_t own_ns(const struct cluster *cluster, int rank, int step,
                      int64_t activities[ACTIVITY_COUNT])
{
    int key[] = {rank, step};
    double draw = (double)(text_hash((struct text){(const char *)key, sizeof key}) % 1024) / 1024;
    enum activity activity = ACTIVITY_NONE;
    int64_t extra_ns = cluster->extra_ns ? cluster->extra_ns(rank, step, &activity) : 0;
    int64_t work_ns = (int64_t)((double)cluster->work_ns * (1 + cluster->jitter * draw));
    work_ns += cluster->cpu_wait_ns ? cluster->cpu_wait_ns(rank) : 0;
    activities[ACTIVITY_NONE] = work_ns;
    activities[activity] += extra_ns;
    return work_ns + extra_ns;
}

static int64_t stamp(const struct cluster *cluster, int rank, int64_t ns)
{
    int node = rank / cluster->ranks_per_node;
    return CLUSTER_START_NS + ns +
           (cluster->clock_ahead_ns ? cluster->clock_ahead_ns(node, ns) : 0);
}

static void add_phases(struct memory_source *memory, int64_t begin_ns, int64_t forward_ns,
                       int64_t end_ns)
{
    memory_source_span(memory, begin_ns, begin_ns + forward_ns,
                       (struct span){.kind = SPAN_PHASE, .phase = PHASE_FORWARD});
    memory_source_span(memory, begin_ns + forward_ns, end_ns,
                       (struct span){.kind = SPAN_PHASE, .phase = PHASE_BACKWARD});
}

static struct collective call_of(const struct cluster *cluster, int rank, int step,
                                 const char *members)
{
    struct collective call = {text_of("world"),       text_of(members), text_of("all_reduce"),
                              .call = (uint64_t)step, .sequence = step, .bytes = 1 << 20};
    if (cluster->meets == BY_BARRIER) {
        call.operation = text_of("barrier");
        call.bytes = 0;
    } else if (cluster->meets == BY_MESSAGE) {
        call.operation = text_of(rank ? "send" : "recv");
        call.pattern = rank ? PATTERN_SEND : PATTERN_RECEIVE;
        call.peer = !rank;
    }
    return call;
}

static void add_rank(struct memory_source *memory, const struct cluster *cluster, int rank,
                     const int64_t *ends, const char *members)
{
    struct process *process = memory_source_process(memory, ROLE_RANK, rank, 100 + rank);
    snprintf(process->host, sizeof process->host, "node%d", rank / cluster->ranks_per_node);
    process->step_source = STEPS_BY_OPTIMIZER;
    process->begin_ns = stamp(cluster, rank, 0);
    process->end_ns = stamp(cluster, rank, ends[cluster->steps]);
    for (int step = 1; step <= cluster->steps; step++) {
        int64_t activities[ACTIVITY_COUNT] = {0};
        int64_t issue_ns =
            stamp(cluster, rank, ends[step - 1] + own_ns(cluster, rank, step, activities));
        int64_t end_ns = stamp(cluster, rank, ends[step]);
        struct collective call = call_of(cluster, rank, step, members);
        if (cluster->forward_ns)
            add_phases(memory, stamp(cluster, rank, ends[step - 1]), cluster->forward_ns(rank),
                       issue_ns);
        memory_source_add(memory, EVENT_COLLECTIVE, issue_ns - cluster->overlap_ns)->collective =
            call;
        uint32_t wait = memory_source_begin(
            memory, issue_ns,
            (struct span){.kind = SPAN_WAIT, .activity = ACTIVITY_COLLECTIVE_WAIT});
        call.stage = COLLECTIVE_FINISHED;
        memory_source_add(memory, EVENT_COLLECTIVE, end_ns)->collective = call;
        memory_source_end(memory, end_ns, wait);
        int64_t cpu_wait_ns = cluster->cpu_wait_ns ? cluster->cpu_wait_ns(rank) : 0;
        if (cpu_wait_ns)
            memory_source_add(memory, EVENT_RIVAL, end_ns)->rival =
                (struct rival){text_of("rival"), cluster->rival_pid,
                               stamp(cluster, rank, ends[step - 1]), cpu_wait_ns};
        struct step *summary =
            &memory_source_step(memory, stamp(cluster, rank, ends[step - 1]), end_ns)->summary;
        activities[ACTIVITY_COLLECTIVE_WAIT] = end_ns - issue_ns;
        memcpy(summary->activity_ns, activities, sizeof activities);
        summary->on_cpu_ns = cluster->forward_ns ? activities[ACTIVITY_NONE] - cpu_wait_ns : 0;
        summary->waiting_ns = cpu_wait_ns;
        summary->thread = memory->thread;
        summary->flags = step == 1 ? STEP_HOLDS_START_UP : 0;
        summary->flags |= cpu_wait_ns ? STEP_SCHEDULER_KNOWN : 0;
        summary->flags |= cluster->step_flags ? cluster->step_flags(step) : 0;
    }
}

struct source *cluster_run(const struct cluster *cluster)
{
    static char members[32];
    snprintf(members, sizeof members, "0-%d", cluster->ranks - 1);
    int64_t *ends = xcalloc((size_t)cluster->steps + 1, sizeof *ends);
    for (int step = 1; step <= cluster->steps; step++) {
        int64_t longest_ns = 0;
        for (int rank = 0; rank < cluster->ranks; rank++) {
            int64_t ns = own_ns(cluster, rank, step, (int64_t[ACTIVITY_COUNT]){0});
            longest_ns = MAX(longest_ns, ns);
        }
        ends[step] = ends[step - 1] + longest_ns + cluster->transfer_ns +
                     (cluster->extra_transfer_ns ? cluster->extra_transfer_ns(step) : 0);
    }
    struct memory_source *memory = memory_source_new();
    for (int rank = 0; rank < cluster->ranks; rank++) {
        add_rank(memory, cluster, rank, ends, members);
        if (cluster->overlap_ns)
            memory_source_sort(memory, (size_t)rank);
    }
    free(ends);
    return &memory->source;
}
