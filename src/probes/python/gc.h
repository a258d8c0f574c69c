/* Records the pauses of Python's garbage collector, in a process that records something else. */
#pragma once

/* Needs the GIL. */
void python_gc_start(void);
