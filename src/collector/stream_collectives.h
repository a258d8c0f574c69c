/* Turns a process's collective records into events. Zeroed is ready. */
#pragma once

#include "base/map.h"
#include "collector/timebase.h"
#include "collector/watched.h"
#include "ring/drain.h"

struct stream_collectives {
    struct map issuing_steps; /* of the open calls */
    int64_t numbering;        /* that those steps belong to */
};

/* Writes the event. False for a malformed record. */
bool stream_collectives_take(struct stream_collectives *collectives, struct watched *watched,
                             const struct timebase *timebase, const struct drained *record,
                             struct collective *taken);
void stream_collectives_free(struct stream_collectives *collectives);
