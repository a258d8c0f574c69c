#include "collector/tasks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/number_list.h"
#include "collector/kept_files.h"

/* Positions in /proc/PID/stat, as proc(5) counts them. */
enum { STATE = 3, MINOR = 10, MAJOR = 12, USER = 14, SYSTEM = 15, THREADS = 20, PROCESSOR = 39 };

struct task_path {
    char text[80];
};

static struct task_path path_of(int64_t pid, uint32_t thread, const char *entry)
{
    struct task_path path;
    if (thread)
        snprintf(path.text, sizeof path.text, "/proc/%" PRId64 "/task/%u/%s", pid, thread, entry);
    else
        snprintf(path.text, sizeof path.text, "/proc/%" PRId64 "/%s", pid, entry);
    return path;
}

bool task_read_entry(int64_t pid, uint32_t thread, const char *entry, char *line, size_t capacity)
{
    return kept_files_read_once(path_of(pid, thread, entry).text, line, capacity) > 0;
}

bool task_read_often(int64_t pid, uint32_t thread, const char *entry, char *line, size_t capacity)
{
    return kept_files_read(path_of(pid, thread, entry).text, line, capacity) > 0;
}

static bool parse_status(char *line, struct task_status *status)
{
    char *name = strchr(line, '('), *at = strrchr(line, ')');
    if (!name || !at || at < name || strlen(at) < 3)
        return false;
    text_copy(status->name, sizeof status->name, (struct text){name + 1, (size_t)(at - name - 1)});
    status->state = at[2];
    at += 3;
    const char *fields[PROCESSOR + 1];
    for (int i = STATE + 1; i <= PROCESSOR; i++) {
        fields[i] = at += *at == ' ';
        while (*at > ' ')
            at++;
    }
    status->minor_faults = strtoll(fields[MINOR], NULL, 10);
    status->major_faults = strtoll(fields[MAJOR], NULL, 10);
    status->cpu_ticks = strtoll(fields[USER], NULL, 10) + strtoll(fields[SYSTEM], NULL, 10);
    status->threads = strtoll(fields[THREADS], NULL, 10);
    status->processor = strtoll(fields[PROCESSOR], NULL, 10);
    return true;
}

bool task_read_status(int64_t pid, uint32_t thread, struct task_status *status)
{
    char line[1024];
    return task_read_often(pid, thread, "stat", line, sizeof line) && parse_status(line, status);
}

bool task_read_status_once(int64_t pid, uint32_t thread, struct task_status *status)
{
    char line[1024];
    return task_read_entry(pid, thread, "stat", line, sizeof line) && parse_status(line, status);
}

bool task_read_schedule(int64_t pid, uint32_t thread, int64_t *on_cpu_ns, int64_t *waiting_ns)
{
    char line[96], *at = line;
    if (!task_read_often(pid, thread, "schedstat", line, sizeof line))
        return false;
    *on_cpu_ns = strtoll(at, &at, 10);
    *waiting_ns = strtoll(at, &at, 10);
    return strtoll(at, &at, 10) > 0; /* the times that it has run */
}

/* Drivers and locks sleep uninterruptibly too, so only these kernel functions count as I/O. */
static bool sleeps_in_storage(int64_t pid, uint32_t thread)
{
    static const char *const parts[] = {
        "io_schedule",
        "folio_wait",
        "wait_on_page",
        "lock_page",
        "folio_lock",
        "wait_on_buffer",
        "lock_buffer",
        "balance_dirty",
        "submit_bio",
        "blk_",
        "rq_qos",
        "iomap_dio",
        "blockdev_direct",
        "jbd2",
        "ext4",
        "xfs",
        "xlog",
        "btrfs",
        "nfs",
        "rpc_wait",
        "ptlrpc",
        "osc_",
        "cl_sync_io",
        "ceph",
        "fuse",
        "request_wait_answer",
        "wb_wait",
    };
    char function[128];
    if (task_read_entry(pid, thread, "wchan", function, sizeof function))
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (strstr(function, parts[i]))
                return true;
    return false;
}

enum thread_state task_read_state(int64_t pid, uint32_t thread)
{
    struct task_status status;
    if (!task_read_status(pid, thread, &status))
        return THREAD_UNKNOWN;
    switch (status.state) {
    case 'R':
        return THREAD_RUNNABLE;
    case 'T':
    case 't':
        return THREAD_STOPPED;
    case 'D':
        return sleeps_in_storage(pid, thread) ? THREAD_IN_IO : THREAD_SLEEPING;
    case 'S':
        return THREAD_SLEEPING;
    default:
        return THREAD_UNKNOWN;
    }
}

size_t task_count(int64_t pid)
{
    struct stat folder;
    bool is_known = stat(path_of(pid, 0, "task").text, &folder) == 0 && folder.st_nlink > 2;
    return is_known ? folder.st_nlink - 2 : 0;
}

DIR *task_list(int64_t pid)
{
    char path[64] = "/proc";
    if (pid)
        snprintf(path, sizeof path, "/proc/%" PRId64 "/task", pid);
    return opendir(path);
}

uint32_t task_list_next(DIR *list)
{
    for (struct dirent *entry; list && (entry = readdir(list));)
        if (number_parse(entry->d_name) > 0)
            return (uint32_t)number_parse(entry->d_name);
    return 0;
}
