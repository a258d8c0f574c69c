#include "import/open_calls.h"

#include "import/feed.h"

/* A file may give calls that never finish. */
#define MAX_OPEN_CALLS (1 << 18)

static void issue(struct open_calls *calls, const struct event *event)
{
    if (calls->steps.count >= MAX_OPEN_CALLS) {
        map_free(&calls->steps);
        map_free(&calls->sequences);
    }
    struct collective series = event->collective;
    *map_at(&calls->steps, series.call) = (uint64_t)event->step;
    if (series.sequence != SEQUENCE_BY_ORDER)
        return;
    series.sequence = 0;
    /* No peer has the rank that stands for our own here, so the two directions count apart. */
    uint64_t sequence = (*map_at(&calls->counts, collective_key(&series, INT64_MAX)))++;
    *map_at(&calls->sequences, series.call) = sequence;
}

void open_calls_take(struct open_calls *calls, struct event *event)
{
    struct collective *call = &event->collective;
    if (call->stage == COLLECTIVE_ISSUED || !map_find(&calls->steps, call->call))
        issue(calls, event);
    call->issuing_step = (int64_t)*map_at(&calls->steps, call->call);
    if (call->sequence == SEQUENCE_BY_ORDER)
        call->sequence = (int64_t)*map_at(&calls->sequences, call->call);
    if (call->stage == COLLECTIVE_FINISHED) {
        map_remove(&calls->steps, call->call);
        map_remove(&calls->sequences, call->call);
    }
}

void open_calls_free(struct open_calls *calls)
{
    map_free(&calls->steps);
    map_free(&calls->sequences);
    map_free(&calls->counts);
}
