/* The times in which a thread is blocked on torch.distributed. */
#pragma once

/* Needs the GIL. */
void gloo_watch_futures(void);
