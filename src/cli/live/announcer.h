/* Tells of hangs and slow ranks on standard error, between the job's own lines. Zeroed is ready. */
#pragma once

#include "cli/live/view.h"

struct announcer {
    bool shows_hang;
    struct table slow_ids; /* each is told of once, and once more when it is over */
    struct table ended_ids, crash_ids;
};

void announcer_take(struct announcer *announcer, const struct live_view *view);
