/*
 * Takes the views of the lookout: the process beside `run` that reads the run while the job goes
 * on. Of several launches of one job only one `judges`, and sees all ranks and the findings. The
 * others see their own node's ranks.
 */
#pragma once

#include "cli/live/view.h"

/* It is made before the lookout is forked, and all of these are called in the lookout. */
struct live_listener {
    /* Threads that it starts have every signal blocked. */
    void (*start)(struct live_listener *listener);
    /* After each look, at low priority; the last `is_over`. The view changes once it returns. */
    void (*take)(struct live_listener *listener, const struct live_view *view);
    void (*finish)(struct live_listener *listener);
    int64_t interval_ns; /* how often it wants a view; 0 for the default */
};
