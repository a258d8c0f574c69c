#include "analysis/ranks/transfers.h"

#include <stdlib.h>

static void charge(struct transfers *transfers, int64_t time_ns, struct cell *cell)
{
    if (transfers->moving > 0 && time_ns > transfers->charged_ns)
        cell->of[transfers->waiting ? MEASURE_TRANSFER : MEASURE_OVERLAP] +=
            (float)(time_ns - transfers->charged_ns);
    transfers->charged_ns = MAX(transfers->charged_ns, time_ns);
}

static void start(struct transfers *transfers, const struct full_call *call, struct cell *cell)
{
    charge(transfers, call->time_ns, cell);
    transfers->moving += !call->has_finished;
    if (call->may_overlap)
        buckets_add(&transfers->buckets, &call->bucket);
    if (call->is_for_all) {
        cell->of[MEASURE_CALLS]++;
        cell->of[MEASURE_LAST_ARRIVALS] += call->is_last ? 1 : 0;
    }
}

void transfers_go_to(struct transfers *transfers, const struct beat *beat, struct cell *cell)
{
    while (transfers->due_count &&
           transfers->due[transfers->due_count - 1].time_ns <= beat->time_ns)
        start(transfers, &transfers->due[--transfers->due_count], cell);
    charge(transfers, beat->time_ns, cell);
    if (beat->kind == BEAT_WAIT_BEGIN || beat->kind == BEAT_WAIT_END)
        transfers->waiting = beat->kind == BEAT_WAIT_BEGIN;
    else if (beat->kind == BEAT_LAP_END)
        transfers->finished_too_soon = false;
}

static void stop_awaiting(struct transfers *transfers, struct arrival *own)
{
    transfers->awaited -= own->is_awaiting;
    own->is_awaiting = false;
}

static void finish(struct transfers *transfers, const struct call *call, struct arrival *own)
{
    bool was_moving = call->issued == call->count && !call->has_just_filled;
    for (size_t i = 0; i < transfers->due_count; i++) {
        if (transfers->due[i].key == call->key) {
            transfers->due[i].has_finished = true;
            was_moving = false;
        }
    }
    transfers->moving -= was_moving && transfers->moving > 0;
    transfers->finished_too_soon |= own->is_awaiting && call->pattern == PATTERN_ALL;
    stop_awaiting(transfers, own);
    if (own->may_overlap)
        transfers->buckets.finished_ns = own->finished_ns;
}

void transfers_take(struct transfers *transfers, const struct beat *beat, const struct call *call,
                    struct arrival *own)
{
    if (beat->kind == BEAT_FINISH) {
        finish(transfers, call, own);
    } else if (own->issued_ns && !own->finished_ns && !own->is_awaiting &&
               call->issued < call->count) {
        own->is_awaiting = true;
        transfers->awaited++;
    }
}

void transfers_expect(struct transfers *transfers, const struct call *call, struct arrival *own,
                      const struct arrival *last)
{
    stop_awaiting(transfers, own);
    ARRAY_RESERVE(transfers->due, transfers->due_capacity, transfers->due_count + 1);
    struct full_call *place = &transfers->due[transfers->due_count++];
    for (; place > transfers->due && place[-1].time_ns <= call->full_ns; place--)
        *place = place[-1];
    *place = (struct full_call){
        .time_ns = call->full_ns,
        .key = call->key,
        .is_for_all = call->pattern == PATTERN_ALL,
        .is_last = own->issued_ns == last->issued_ns,
        .has_finished = own->finished_ns != 0,
        .may_overlap = own->may_overlap,
        .bucket = {call->group, call->operation, own->issued_ns, own->queued_ns, last->issued_ns,
                   last->queued_ns},
    };
}

void transfers_free(struct transfers *transfers)
{
    free(transfers->due);
}
