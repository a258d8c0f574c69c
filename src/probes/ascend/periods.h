/*
 * When level kernel was on. mspti runs on after a window, as the device lags behind the host, so
 * its records are sorted out here: a call by its time, and a task by the call that launched it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From one thread at a time. */
void periods_switch(bool on);
bool periods_are_on(void);
/* How often it has been switched. */
uint32_t periods_count(void);
int64_t periods_last_switch_ns(void);

/* For the poller. A link of 0 is none. */
bool periods_want_call(int64_t begin_ns, uint64_t link);
bool periods_want_task(int64_t begin_ns, uint64_t link);
