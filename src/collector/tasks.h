/* What /proc says about one thread. */
#pragma once

#include <dirent.h>

#include "model/event.h"

struct task_status {
    char name[16], state;
    int64_t minor_faults, major_faults, cpu_ticks, threads, processor;
};

/* For all, `thread` 0 is the process as a whole. False if it is gone. */
bool task_read_entry(int64_t pid, uint32_t thread, const char *entry, char *line, size_t capacity);
/* These two keep the file open, so they are for the job's own threads. */
bool task_read_often(int64_t pid, uint32_t thread, const char *entry, char *line, size_t capacity);
bool task_read_status(int64_t pid, uint32_t thread, struct task_status *status);
bool task_read_status_once(int64_t pid, uint32_t thread, struct task_status *status);
/* False also where the kernel keeps no scheduler statistics. */
bool task_read_schedule(int64_t pid, uint32_t thread, int64_t *on_cpu_ns, int64_t *waiting_ns);
enum thread_state task_read_state(int64_t pid, uint32_t thread);

/* Its threads, for less than a listing costs; 0 if that is not known. */
size_t task_count(int64_t pid);
/* The threads of `pid`, or with 0 all processes. May give NULL; the caller closes it. */
DIR *task_list(int64_t pid);
/* 0 at the end. Accepts NULL. */
uint32_t task_list_next(DIR *list);
