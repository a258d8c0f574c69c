/* Tells the collector how to read this process's Python stacks from outside. */
#pragma once

#include "probes/python/api.h"
#include "ring/python_map.h"

/*
 * Needs the GIL, and a proven `frame`. Proves the rest and publishes it, or leaves a note. `code`
 * is that of a function which starts on line 3, and ends by returning a value that is no constant.
 */
void python_outside_publish(const struct python_frame_layout *frame, const void *thread_state,
                            PyObject *code);
