/*
 * Reads files of /proc and /sys that are read again and again. They are kept open, which leaves one
 * system call of four. For the collector's main thread alone.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Until this is called, none is kept. */
void kept_files_enable(void);
/* Both as files_read_string(). The second is for a file that will not be wanted again soon. */
ssize_t kept_files_read(const char *path, char *string, size_t capacity);
ssize_t kept_files_read_once(const char *path, char *string, size_t capacity);
/* Closes those that have not been read since the last call. */
void kept_files_sweep(void);
void kept_files_disable(void);
