#include "collector/memory_limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/procfs.h"
#include "base/text.h"
#include "collector/kept_files.h"

#define UNLIMITED (1LL << 60)

static void consider(struct headroom *tightest, struct headroom other)
{
    other.available = MAX(other.available, 0);
    if (other.limit > 0 && other.limit < UNLIMITED &&
        (!tightest->name || other.available < tightest->available))
        *tightest = other;
}

static void consider_cgroups(struct headroom *tightest, const struct cgroup *cgroup)
{
    struct cgroup at = *cgroup;
    bool old = cgroup->is_version_1;
    for (bool more = true; more; more = cgroup_go_up(&at)) {
        int64_t limit = cgroup_number(&at, old ? "memory.limit_in_bytes" : "memory.max", "");
        if (limit <= 0 || limit >= UNLIMITED)
            continue;
        int64_t used = cgroup_number(&at, old ? "memory.usage_in_bytes" : "memory.current", "");
        /* The kernel takes back cached files before it kills. */
        static const char *const cached[2][2] = {{"inactive_file ", "active_file "},
                                                 {"total_inactive_file ", "total_active_file "}};
        char lines[CGROUP_FILE_SIZE];
        cgroup_read(&at, "memory.stat", lines);
        for (size_t i = 0; i < 2; i++) {
            int64_t bytes = procfs_number_in(lines, cached[old][i]);
            used -= MAX(bytes, 0);
        }
        consider(tightest, (struct headroom){"cgroup", limit, limit - MAX(used, 0), true});
    }
}

static void consider_own_limit(struct headroom *tightest, int64_t pid, int resource,
                               const char *name, int64_t used)
{
    struct rlimit limit;
    if (prlimit((pid_t)pid, resource, NULL, &limit) == 0 && limit.rlim_cur < UNLIMITED)
        consider(tightest,
                 (struct headroom){name, (int64_t)limit.rlim_cur, (int64_t)limit.rlim_cur - used});
}

struct headroom headroom_shared_in(const struct cgroup *cgroup)
{
    struct headroom tightest = {0};
    char lines[512];
    kept_files_read("/proc/meminfo", lines, sizeof lines);
    int64_t available_kb = procfs_number_in(lines, "MemAvailable:");
    if (available_kb >= 0)
        consider(&tightest, (struct headroom){"RAM", procfs_number_in(lines, "MemTotal:") * 1024,
                                              available_kb * 1024, true});
    consider_cgroups(&tightest, cgroup);
    return tightest;
}

struct headroom headroom_of(int64_t pid, struct headroom shared, int64_t mapped_bytes,
                            int64_t writable_bytes)
{
    struct headroom tightest = shared;
    consider_own_limit(&tightest, pid, RLIMIT_AS, "address space", mapped_bytes);
    consider_own_limit(&tightest, pid, RLIMIT_DATA, "data size", writable_bytes);
    return tightest;
}

int64_t cgroup_memory_kills(const struct cgroup *cgroup)
{
    const char *file = cgroup->is_version_1 ? "memory.oom_control" : "memory.events.local";
    int64_t kills = *cgroup->directory ? cgroup_number(cgroup, file, "oom_kill ") : -1;
    return kills >= 0 ? kills : procfs_number("/proc/vmstat", "oom_kill ");
}
