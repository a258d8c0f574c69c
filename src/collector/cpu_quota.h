/* How long a process's cgroups have held it back for want of CPU quota. */
#pragma once

#include "collector/cgroup.h"

struct cpu_quota {
    int64_t pid;
    struct cgroup limited[4]; /* its own, or those above it, if they have a quota */
    int64_t seen_ns[4];
    size_t count;
    int64_t total_ns, search_due_ns;
};

void cpu_quota_init(struct cpu_quota *quota, int64_t pid);
/* Since the start. */
int64_t cpu_quota_throttled_ns(struct cpu_quota *quota, int64_t now_ns);
