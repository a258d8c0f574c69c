/* What /proc says about a process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct procfs_status {
    int64_t parent;
    int64_t started; /* clock ticks since boot; tells a reused pid from the first */
    bool ended;
};

/* False if there is no such process. */
bool procfs_status(int64_t pid, struct procfs_status *status);
/* The program and its script or module, as "python train.py". Other arguments may be secret. */
void procfs_title(int64_t pid, char *title, size_t capacity);
/* The number after `key` at the start of a line, as in /proc/meminfo. -1 if there is none. */
int64_t procfs_number(const char *path, const char *key);
