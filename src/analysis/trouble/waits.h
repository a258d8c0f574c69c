/* Who waits for whom. A rank waits for meetings, and a meeting for the ranks that hold it up. */
#pragma once

#include "analysis/trouble/components.h"
#include "analysis/trouble/snapshots.h"
#include "base/map.h"
#include "base/number_set.h"

enum standing {
    STANDING_MOVES, /* or did until the others ended too */
    STANDING_STALLED,
    STANDING_GONE,   /* it ended, and the others went on waiting */
    STANDING_SILENT, /* its record has stopped, so it counts as having none */
};

/* A collective, a message, or the forming of a group. */
struct meeting {
    const struct seen_call *call; /* NULL for a group */
    const char *forming;          /* the function that forms it */
    const struct snapshot *first_waiter;
    struct number_set waiting, absent, differing, unrecorded;
    struct number_set unreached;   /* of the absent, those that have issued it to their device */
    const struct snapshot *silent; /* the first of the unrecorded that once had a record */
    int64_t fewest_uses, waiting_count, absent_count;
};

struct waiter {
    const struct snapshot *snapshot;
    const struct snapshot *stuck_worker; /* for which it waits, or NULL */
    enum standing standing;
    bool blocked;                  /* on other ranks */
    const struct meeting *meeting; /* the first of those that it waits in, or NULL */
};

struct waits {
    struct waiter *ranks;
    struct meeting *meetings;
    size_t rank_count, meeting_count, meeting_capacity;
    struct graph graph; /* the ranks, then the meetings */
    struct map by_rank;
    struct table meeting_keys;
    const struct stacks *stacks;
};

void waits_make(struct waits *waits, const struct snapshots *snapshots);
/* NULL for a rank that has no record. */
const struct waiter *waits_find(const struct waits *waits, int64_t rank);
void waits_free(struct waits *waits);

static inline bool waiter_is_stopped(const struct waiter *waiter)
{
    return waiter->snapshot->stepping.state == THREAD_STOPPED;
}
