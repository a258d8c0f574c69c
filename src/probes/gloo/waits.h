/* The times in which a thread is blocked on torch.distributed. */
#pragma once

#include <stdbool.h>

/* gloo's own threads wait too, as for the calls before a barrier. That is part of the call. */
extern __thread bool gloo_owns_this_thread;

/* Needs the GIL. */
void gloo_watch_futures(void);
