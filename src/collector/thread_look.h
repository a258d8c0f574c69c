/* What /proc says about one thread just now. */
#pragma once

#include "ring/layout.h"

struct thread_look {
    bool is_runnable;
    int64_t cpu_ns; /* in whole clock ticks */
    char name[THREAD_NAME_SIZE];
};

/* False if it is gone. */
bool thread_look(int64_t pid, uint32_t thread, struct thread_look *look);
/* Cheaper, and finer where the kernel keeps scheduler statistics. -1 if it is gone. */
int64_t thread_cpu_ns(int64_t pid, uint32_t thread);
