#include "collector/thread_look.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"

/* Positions in stat, as proc(5) counts them. */
enum { STAT_STATE = 3, STAT_USER_TIME = 14, STAT_SYSTEM_TIME };

static bool read_entry(int64_t pid, uint32_t thread, const char *entry, char *line, size_t capacity)
{
    char path[80];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/task/%" PRIu32 "/%s", pid, thread, entry);
    return files_read_string(path, line, capacity) > 0;
}

bool thread_look(int64_t pid, uint32_t thread, struct thread_look *look)
{
    char line[1024];
    if (!read_entry(pid, thread, "stat", line, sizeof line))
        return false;
    char *name = strchr(line, '('), *at = strrchr(line, ')');
    if (!name || !at || at < name || strlen(at) < 3)
        return false;
    text_copy(look->name, sizeof look->name, (struct text){name + 1, (size_t)(at - name - 1)});
    look->is_runnable = at[2] == 'R';
    at += 3;
    int64_t ticks = 0;
    for (int i = STAT_STATE + 1; i <= STAT_SYSTEM_TIME; i++) {
        int64_t value = strtoll(at, &at, 10);
        ticks += i >= STAT_USER_TIME ? value : 0;
    }
    look->cpu_ns = ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    return true;
}

int64_t thread_cpu_ns(int64_t pid, uint32_t thread)
{
    char line[96];
    int64_t cpu_ns =
        read_entry(pid, thread, "schedstat", line, sizeof line) ? strtoll(line, NULL, 10) : 0;
    struct thread_look look;
    return cpu_ns > 0 ? cpu_ns : thread_look(pid, thread, &look) ? look.cpu_ns : -1;
}
