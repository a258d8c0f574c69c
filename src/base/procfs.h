/* What /proc says about a process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct procfs_status {
    int64_t parent;
    int64_t started; /* clock ticks since boot; tells a reused pid from the first */
    int64_t user_ticks, system_ticks, minor_faults, major_faults, threads;
    int64_t mapped_bytes; /* 0 once it is giving up its memory */
    int64_t reaped_ticks; /* of the children that it has waited for */
    int64_t wait_status;  /* once it has ended */
    char state;           /* of its first thread: R runs, T is stopped */
    bool ended;
};

/* False if there is no such process. */
bool procfs_status(int64_t pid, struct procfs_status *status);
/* The program and its script or module, as "python train.py". Other arguments may be secret. */
void procfs_title(int64_t pid, char *title, size_t capacity);
/* The whole command line, with secrets masked. */
void procfs_command(int64_t pid, char *line, size_t capacity);
/* The number after `key` at the start of a line, as in /proc/meminfo. -1 if there is none. */
int64_t procfs_number(const char *path, const char *key);
/* The same in a file that has been read. */
int64_t procfs_number_in(const char *lines, const char *key);
/* As much of the boot id as fits; empty if it cannot be read. */
void procfs_boot(char *id, size_t capacity);
/* The length of the clock ticks that /proc counts in. */
int64_t procfs_tick_ns(void);
