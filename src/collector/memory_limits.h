/* How much more memory a process can get, and what stops it. */
#pragma once

#include "collector/cgroup.h"

struct headroom {
    const char *name; /* NULL if nothing is known */
    int64_t limit, available;
    bool is_shared; /* with other processes */
};

/* The tightest of RAM, the cgroup and those above it. */
struct headroom headroom_shared_in(const struct cgroup *cgroup);
/* The tightest of that and the process's own limits. */
struct headroom headroom_of(int64_t pid, struct headroom shared, int64_t mapped_bytes,
                            int64_t writable_bytes);
/* Kills for want of memory in the cgroup, or else on the machine; -1 if unknown. */
int64_t cgroup_memory_kills(const struct cgroup *cgroup);
