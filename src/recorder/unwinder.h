/* libunwind, loaded privately: its _Unwind_* functions must not take over the job's exceptions. */
#pragma once

#include <stdbool.h>

/* Call once, before the job has threads. */
bool unwinder_load(void);
/* Return addresses, innermost first. Gives their number. */
int unwinder_trace(void **addresses, int capacity);
