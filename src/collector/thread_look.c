#include "collector/thread_look.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/tasks.h"

bool thread_look(int64_t pid, uint32_t thread, struct thread_look *look)
{
    struct task_status status;
    if (!task_read_status(pid, thread, &status))
        return false;
    STRING_COPY(look->name, status.name);
    look->is_runnable = status.state == 'R';
    look->cpu_ns = status.cpu_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    return true;
}

int64_t thread_cpu_ns(int64_t pid, uint32_t thread)
{
    char line[96];
    int64_t cpu_ns =
        task_read_often(pid, thread, "schedstat", line, sizeof line) ? strtoll(line, NULL, 10) : 0;
    struct thread_look look;
    return cpu_ns > 0 ? cpu_ns : thread_look(pid, thread, &look) ? look.cpu_ns : -1;
}
