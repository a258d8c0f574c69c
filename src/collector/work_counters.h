/* What the kernel has counted of a process's work, where that work leaves no records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct work_counters {
    int64_t thread_bytes; /* read and written by one thread */
    int64_t bytes;        /* the same by all threads and the children, and the peak of memory */
    int64_t own_cpu_ns, children_cpu_ns;
    int64_t queued_ns; /* the one thread's wait for a CPU */
};

/* Children that are judged on their own count only if `with_judged`. */
struct work_counters work_counters_read(int64_t pid, uint32_t thread, bool with_judged);
/* For ranks and loader workers: a child that spins in a hang must not hide its parent's. */
void work_counters_set_judged(int64_t pid, bool judged);
