/* Where each process stood at its stall or end. It reads only the last part of each record. */
#pragma once

#include "analysis/trouble/skews.h"
#include "model/source.h"
#include "model/stacks.h"

struct seen_thread {
    uint32_t id, state, stack;
    const char *name;
};

/* Equal strings have equal addresses, and equal stacks equal numbers, across all processes. */
struct seen_call {
    const char *group, *members, *operation, *place;
    uint32_t stage, pattern;
    bool failed, on_device;
    bool is_timed; /* its device tells when calls finish */
    int64_t sequence, peer, tag, bytes, earlier_uses;
};

struct snapshot {
    const struct process *process;
    struct skew skew;
    /* If its record has stopped without an end, how long before the others'. It then tells nothing.
     */
    int64_t silent_ns;
    struct seen_thread stepping; /* zeroed without a stall */
    const char *place;           /* of `stepping`; may be empty */
    struct seen_thread *threads;
    struct seen_call *calls;
    size_t thread_count, thread_capacity, call_count, call_capacity;
};

struct snapshots {
    const struct source *source;
    struct snapshot *items; /* one for each process of the source, in its order */
    size_t count;
    struct stacks stacks;
    struct table stack_keys, string_keys;
    char **strings;
    size_t string_capacity;
};

void snapshots_read(struct snapshots *snapshots, struct source *source);
void snapshots_free(struct snapshots *snapshots);

/* The end of its record, on the clock of the lowest rank. */
static inline int64_t snapshot_end_ns(const struct snapshot *snapshot)
{
    return skew_undo(snapshot->skew, snapshot->process->end_ns);
}

/* It failed, and then stalled on its way out. */
static inline bool process_lingers(const struct process *process)
{
    return process->ending.failed_ns && process->ending.failed_ns <= process->stall.since_ns;
}

static inline bool seen_call_is_message(const struct seen_call *call)
{
    return call->pattern == PATTERN_SEND || call->pattern == PATTERN_RECEIVE;
}

/* The oldest that a device has not finished, if devices tell; else the newest issued. Or NULL. */
const struct seen_call *snapshot_device_call(const struct snapshot *snapshot);
/* The process's own call with the group and number of the collective `call`, or NULL. */
const struct seen_call *snapshot_counterpart(const struct snapshot *snapshot,
                                             const struct seen_call *call);
/* Whether it has issued that collective, or another in its place. */
bool snapshot_has_reached(const struct snapshot *snapshot, const struct seen_call *call);
/* "all_reduce number 7 of group 0 (ranks 0-3, 4.00 KiB, issued at train.py:12)" */
void seen_call_describe(const struct seen_call *call, struct buffer *out);
