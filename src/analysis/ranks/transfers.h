/*
 * When one rank's calls move data: from the arrival of their last member to its own finish. It may
 * hear of that arrival ahead of time, and keeps it until its own beats get there. Zeroed is empty.
 */
#pragma once

#include "analysis/ranks/buckets.h"
#include "analysis/ranks/sheet.h"

struct transfers {
    int64_t charged_ns;
    int moving;  /* its calls that all members have entered */
    int awaited; /* its calls that not all are known to have entered */
    bool waiting;
    bool finished_too_soon; /* in this lap, before a member had entered */
    struct full_call {
        int64_t time_ns;
        uint64_t key;
        bool is_for_all, is_last, has_finished, may_overlap;
        struct bucket bucket;
    } * due; /* latest first */
    size_t due_count, due_capacity;
    struct buckets buckets;
};

/* Before every beat but those of phases and of a lap's begin. Adds to the lap's `cell`. */
void transfers_go_to(struct transfers *transfers, const struct beat *beat, struct cell *cell);
/* After a beat of the rank's own that has a call. */
void transfers_take(struct transfers *transfers, const struct beat *beat, const struct call *call,
                    struct arrival *own);
/* For every member, once all have entered the call; `last` came last. */
void transfers_expect(struct transfers *transfers, const struct call *call, struct arrival *own,
                      const struct arrival *last);
void transfers_free(struct transfers *transfers);

/* Then nothing that other ranks have yet to do can change what its next beat adds. */
static inline bool transfers_are_known(const struct transfers *transfers)
{
    return !transfers->awaited && !transfers->finished_too_soon;
}
