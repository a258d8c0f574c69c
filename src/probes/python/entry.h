/* Starts the Python probes as the interpreter starts, whatever the job goes on to import. */
#pragma once

#include <stdbool.h>

/*
 * For an interpreter that was not seen starting, such as one loaded by dlopen. It acts once.
 * False if this is no CPython 3, or the calling thread lacks the GIL.
 */
bool python_start(void);
