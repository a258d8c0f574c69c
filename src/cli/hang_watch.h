/* Tells the user of a hang while it lasts. The run is opened only once a process has stalled. */
#pragma once

#include "ring/settings.h"

#define HANG_WATCH_PAUSE_MS 1000

/* Zeroed but for `settings` is ready. */
struct hang_watch {
    const struct settings *settings;
    uint64_t stalls; /* as the collector last gave them */
    int64_t asked_ns, earliest_ns, due_ns, pause_ns;
    bool shown, in_doubt;
};

/* At least every HANG_WATCH_PAUSE_MS. */
void hang_watch_poll(struct hang_watch *watch);
/* Once the run is whole. */
void hang_watch_finish(struct hang_watch *watch);
