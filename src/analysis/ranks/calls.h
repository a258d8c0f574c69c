/* Matches the members' parts of each collective, and each send with its receive. */
#pragma once

#include "analysis/ranks/team.h"

/* Times are 0 until they are seen. */
struct arrival {
    uint32_t member;
    int64_t issued_ns, started_ns, finished_ns;
    int64_t queued_ns;
    bool may_overlap;
    bool is_awaiting; /* for the caller */
};

struct call {
    uint64_t key, serial;
    uint32_t group, operation;
    bool is_pair;  /* then the sender's arrival comes first */
    bool is_whole; /* the team has every member */
    bool failed, has_empty_part;
    bool has_just_filled; /* the latest beat brought its last issue */
    uint8_t pattern;
    int64_t bytes, last_issue_ns;
    int64_t full_ns;       /* of the latest beat that told of an issue */
    int64_t last_start_ns; /* on a device */
    size_t count, issued, finished;
    struct arrival *arrivals;
    double *extra; /* zeroed, for the caller */
};

struct calls {
    const struct team *team;
    size_t extra_count;
    struct map open; /* key to struct call * */
    size_t open_arrivals;
    uint64_t serial;
    struct call *done;
};

/* Gives the beat's call and its own part in it, valid until the next beat; NULL if it has none. */
struct call *calls_take(struct calls *calls, uint32_t member, const struct beat *beat,
                        struct arrival **own);
struct call *calls_find(const struct calls *calls, uint64_t key);
/* Whether the beat's call is open, and has every member's issue. */
bool calls_is_full(const struct calls *calls, const struct beat *beat);
void calls_free(struct calls *calls);

/* Every member's issue and finish have been seen. */
static inline bool call_is_complete(const struct call *call)
{
    return call->finished == call->count && call->issued == call->count && !call->failed;
}
