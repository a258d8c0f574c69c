/* Gives each stage of a collective its issuing step and, if it lacks one, its number. Zeroed is
 * empty. */
#pragma once

#include "base/map.h"
#include "model/event.h"

struct open_calls {
    struct map steps, sequences; /* by call */
    struct map counts;           /* by group, or by group, direction, peer and tag */
};

/* Takes an EVENT_COLLECTIVE that has its step, in time order. */
void open_calls_take(struct open_calls *calls, struct event *event);
void open_calls_free(struct open_calls *calls);
