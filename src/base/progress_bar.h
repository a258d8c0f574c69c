/* The one bar of a program's long work. It shows only on a terminal, and after half a second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Not while the terminal is a job's or a live view's. */
void progress_bar_allow(bool is_allowed);
bool progress_bar_is_allowed(void);

/* Within other work, it and its advances are passed over. Every begin needs its end. */
void progress_bar_begin(const char *label, int64_t total);
/* Does nothing without a bar. */
void progress_bar_advance(int64_t amount);
/* For work that was not foreseen, such as reading a file twice. */
void progress_bar_lengthen(int64_t amount);
void progress_bar_end(void);

/* For work with no clear end. It shows only while no other has begun. */
void progress_bar_offer(const char *label, double share);
/* Before anything else is written to the terminal. */
void progress_bar_wipe(void);
/* In a forked process: leaves the terminal to the parent. */
void progress_bar_disown(void);
