/* Whether Python is still there. Asking it costs more than recording an allocation. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/macros.h"

/* While set, shutdown has not begun and `python_lasting_thread` holds. It is never set again. */
extern _Atomic bool python_lasts;
/* The state of this thread, if it is the one that called python_lifetime_watch(). */
extern __thread const char *python_lasting_thread;

/* These two need the GIL. False if this Python cannot tell of its shutdown. */
bool python_lifetime_start(void);
void python_lifetime_watch(void);

bool python_ask_if_shutting_down(void);

/* Needs no GIL. Once it is true, what Python frees is its own clean-up. */
static inline bool python_is_shutting_down(void)
{
    return UNLIKELY(!atomic_load_explicit(&python_lasts, memory_order_relaxed)) &&
           python_ask_if_shutting_down();
}
