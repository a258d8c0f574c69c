/* Reads the calling thread's Python stack without the GIL: its own frames cannot change. */
#pragma once

#include <stdbool.h>

/* Needs the GIL. Offers the reader to the recorder, or leaves a note. */
void python_frames_start(void);
/*
 * For a hook around a call: until it is released, this thread's stacks are read only down to the
 * caller. A second anchor replaces the first.
 */
void python_frames_anchor(void);
void python_frames_release(void);

extern int (*python_is_finalizing)(void);

/* Needs no GIL. Once it is true, what Python frees is its own clean-up. */
static inline bool python_is_shutting_down(void)
{
    return python_is_finalizing();
}
