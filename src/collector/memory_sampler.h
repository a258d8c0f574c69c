/* Samples a process's memory as the kernel sees it. */
#pragma once

#include "collector/memory_limits.h"
#include "model/process.h"

struct memory_sampler {
    struct cgroup cgroup;
    int64_t values[MEMORY_COUNTER_COUNT]; /* -1 until known */
    int64_t sampled_ns, shown_ns, limits_due_ns;
    int64_t pss_ns, pss_cost_ns, rss_at_pss; /* of its last reading */
    int64_t kills, newer_kills;
};

enum urgency { SAMPLE_IF_STALE, SAMPLE_ACTIVE, SAMPLE_EVERYTHING };

void memory_sampler_init(struct memory_sampler *sampler, int64_t pid);
/* Gives a bit for each counter that has changed enough to be written. Sets the limit's name. */
unsigned memory_sampler_update(struct memory_sampler *sampler, struct process *process,
                               int64_t tensor_bytes, int64_t now_ns, enum urgency urgency);
/* Whether the kernel has killed for memory since the process was last seen well. */
bool memory_sampler_saw_kill(const struct memory_sampler *sampler);
