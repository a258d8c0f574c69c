/* The one bar of a program's long work. It shows only on a terminal, and after half a second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Not while the terminal is a job's or a live view's. */
void progress_bar_allow(bool is_allowed);
void progress_bar_begin(const char *label, int64_t total);
/* Does nothing without a bar. */
void progress_bar_advance(int64_t amount);
/* Wipes it. */
void progress_bar_end(void);
/* For work that was not foreseen, such as reading a file twice. */
void progress_bar_lengthen(int64_t amount);
/* In a forked process: leaves the bar to the parent. */
void progress_bar_disown(void);
