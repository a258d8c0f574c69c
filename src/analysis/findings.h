/* What is wrong with a job. Numbers that do not apply are -1, texts empty. Zeroed is empty. */
#pragma once

#include "base/number_set.h"
#include "model/notes.h"
#include "model/process.h"
#include "model/stacks.h"

/* Worst first. */
enum finding_kind {
    FINDING_OOM,
    FINDING_CRASH,
    FINDING_HANG,
    FINDING_LEAK,
    FINDING_SLOW_RANK,
    FINDING_SLOW_STEPS,
    FINDING_IMBALANCE,
    FINDING_KIND_COUNT
};

enum cause {
    CAUSE_NONE,
    CAUSE_COMPUTE,
    CAUSE_DATALOADER,
    CAUSE_GC,
    CAUSE_CPU_CONTENTION,
    CAUSE_IO,
    CAUSE_NETWORK,
    CAUSE_HOST_BOUND,
    CAUSE_DEVICE_THROTTLE,
    CAUSE_PIPELINE_STAGE,
    CAUSE_UNEVEN_WORK,
    CAUSE_UNKNOWN,
    CAUSE_COUNT
};

/* Threads that stand at the same place. */
struct stack_group {
    struct number_set ranks;
    enum role role;
    bool leads;   /* the thread that steps, or a worker's main one */
    bool matters; /* it leads a rank, or belongs to a culprit */
    uint32_t state, stack;
};

/* `operation` is NULL where there is none. */
struct named_call {
    char *group, *members, *operation, *where;
    int64_t sequence;
};

struct finding {
    enum finding_kind kind;
    char id[32];
    struct number_set ranks;
    struct table hosts;
    double weight; /* orders findings of one kind */

    /* Of the rank that has it worst. */
    struct buffer claim; /* the message after its subject */
    struct notes evidence;
    char *where;
    const char *advice, *oom_cause;
    struct label device;
    const char *pool;
    int64_t pid, step, requested_bytes, steps_left;
    int64_t described_rank; /* of several, the one that has it worst */
    double bytes_per_step;
    enum cause cause;
    bool resolved;

    /* Of time lost. */
    double slowdown;
    const char *phase, *node;
    int64_t last_step, lost_ns, lost_ns_per_step;
    int64_t rival_pid; /* the process that took the CPU */

    /* Of a hang or a crash. */
    struct named_call call;
    struct number_set waiting;
    struct stacks stacks;
    struct stack_group *groups;
    size_t group_count, group_capacity;
    int64_t stalled_ns, exit_code, exit_signal;
    char exception[EXCEPTION_SIZE];
};

struct findings {
    struct finding *items;
    size_t count, capacity;
};

/*
 * The same kind and `key` on several ranks make one finding. Gives it, emptied, for the caller to
 * describe, or NULL if another rank has it worse.
 */
struct finding *findings_add(struct findings *findings, enum finding_kind kind, const char *key,
                             const struct process *process, double weight);
/* Only lists the process. Until another describes the finding, its weight is below 0. */
struct finding *findings_join(struct findings *findings, enum finding_kind kind, const char *id,
                              const struct process *process);
void findings_remove(struct findings *findings, size_t index);
/* For qsort: the worst first, and the resolved last. */
int findings_compare(const void *left, const void *right);
void findings_sort(struct findings *findings);
void findings_free(struct findings *findings);

const char *finding_kind_name(enum finding_kind kind);
const char *cause_name(enum cause cause);

static inline bool finding_is_about_speed(const struct finding *finding)
{
    return finding->kind >= FINDING_SLOW_RANK;
}
/* "Ranks 0-1 (node3, cpu): ..." */
void finding_message(const struct finding *finding, struct buffer *out);
