/* Reads the calling thread's Python stack without the GIL: its own frames cannot change. */
#pragma once

#include <stdbool.h>

/* Needs the GIL. Offers the reader to the recorder, or leaves a note. */
void python_frames_start(void);
/* Needs no GIL. Once it is true, what Python frees is its own clean-up. */
bool python_is_shutting_down(void);
