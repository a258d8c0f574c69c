#include "collector/cpu_quota.h"

#include "base/macros.h"

/* A quota can be set, or the process moved, while it runs. */
#define SEARCH_INTERVAL_NS (2 * NS_PER_SECOND)

static int64_t read_throttled_ns(const struct cgroup *cgroup)
{
    return cgroup->is_version_1 ? cgroup_number(cgroup, "cpu.stat", "throttled_time")
                                : cgroup_number(cgroup, "cpu.stat", "throttled_usec") * NS_PER_US;
}

static void search(struct cpu_quota *quota)
{
    struct cgroup at;
    cgroup_find(&at, quota->pid, "cpu");
    quota->count = 0;
    do {
        if (cgroup_number(&at, at.is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", "") > 0) {
            quota->seen_ns[quota->count] = read_throttled_ns(&at);
            quota->limited[quota->count++] = at;
        }
    } while (quota->count < COUNT_OF(quota->limited) && cgroup_go_up(&at));
}

void cpu_quota_init(struct cpu_quota *quota, int64_t pid)
{
    *quota = (struct cpu_quota){pid};
}

int64_t cpu_quota_throttled_ns(struct cpu_quota *quota, int64_t now_ns)
{
    for (size_t i = 0; i < quota->count; i++) {
        int64_t ns = read_throttled_ns(&quota->limited[i]);
        if (ns > quota->seen_ns[i]) {
            quota->total_ns += ns - MAX(quota->seen_ns[i], 0);
            quota->seen_ns[i] = ns;
        }
    }
    if (now_ns >= quota->search_due_ns) {
        search(quota);
        quota->search_due_ns = now_ns + SEARCH_INTERVAL_NS;
    }
    return quota->total_ns;
}
