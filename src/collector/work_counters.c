#include "collector/work_counters.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/map.h"
#include "base/procfs.h"
#include "collector/tasks.h"

#define MAX_DESCENDANTS 256

static struct map judged_pids;

struct descendants {
    int64_t pids[MAX_DESCENDANTS];
    size_t count;
};

void work_counters_set_judged(int64_t pid, bool judged)
{
    if (judged)
        map_at(&judged_pids, (uint64_t)pid);
    else
        map_remove(&judged_pids, (uint64_t)pid);
}

static void read_entry(int64_t pid, uint32_t thread, const char *entry, char *lines, size_t size)
{
    if (!task_read_entry(pid, thread, entry, lines, size))
        *lines = '\0';
}

static int64_t moved_bytes(int64_t pid, uint32_t thread)
{
    char lines[512];
    read_entry(pid, thread, "io", lines, sizeof lines);
    int64_t read = procfs_number_in(lines, "rchar:"), written = procfs_number_in(lines, "wchar:");
    return MAX(read, 0) + MAX(written, 0);
}

static int64_t peak_resident_bytes(int64_t pid)
{
    char lines[4096];
    read_entry(pid, 0, "status", lines, sizeof lines);
    int64_t kilobytes = procfs_number_in(lines, "VmHWM:");
    return MAX(kilobytes, 0) * 1024;
}

static void add_children(struct descendants *found, int64_t pid, uint32_t thread, bool with_judged)
{
    char list[4096], *at = list;
    read_entry(pid, thread, "children", list, sizeof list);
    for (int64_t child; found->count < MAX_DESCENDANTS && (child = strtoll(at, &at, 10)) > 0;)
        if (with_judged || !map_find(&judged_pids, (uint64_t)child))
            found->pids[found->count++] = child;
}

struct work_counters work_counters_read(int64_t pid, uint32_t thread, bool with_judged)
{
    struct work_counters counters = {moved_bytes(pid, thread),
                                     moved_bytes(pid, 0) + peak_resident_bytes(pid)};
    struct procfs_status status;
    if (procfs_status(pid, &status)) {
        counters.own_cpu_ns = (status.user_ticks + status.system_ticks) * procfs_tick_ns();
        counters.children_cpu_ns = status.reaped_ticks * procfs_tick_ns();
    }
    int64_t on_cpu_ns, waiting_ns;
    if (task_read_schedule(pid, thread, &on_cpu_ns, &waiting_ns))
        counters.queued_ns = waiting_ns;

    struct descendants found = {.count = 0};
    add_children(&found, pid, (uint32_t)pid, with_judged);
    if (thread != pid)
        add_children(&found, pid, thread, with_judged);
    for (size_t i = 0; i < found.count; i++) {
        if (!procfs_status(found.pids[i], &status))
            continue;
        counters.children_cpu_ns +=
            (status.user_ticks + status.system_ticks + status.reaped_ticks) * procfs_tick_ns();
        counters.bytes += moved_bytes(found.pids[i], 0);
        add_children(&found, found.pids[i], (uint32_t)found.pids[i], with_judged);
    }
    return counters;
}
