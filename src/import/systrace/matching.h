/*
 * Finds which collectives of several ranks are one call. The tables name no members, and each rank
 * begins to record at another call, so neither ids nor order tell. Members finish together.
 */
#pragma once

#include "base/map.h"
#include "import/systrace/calls.h"

#define SIGNATURE_BITS 12

struct call_end {
    uint64_t end_us : 64 - SIGNATURE_BITS, signature : SIGNATURE_BITS;
    uint32_t since_issue_us, sequence;
};

/* One process's calls in one group, or its sends or its receives there, by their ends. */
struct lane {
    uint32_t process, group, direction;
    int rank;
    struct call_end *ends;
    size_t count, capacity;
};

/* Zeroed is empty. */
struct matching {
    /* Once solved, lanes that share their sequence numbers are together, with the longest first. */
    struct lane *lanes;
    size_t lane_count, lane_capacity;
    struct map places;
    struct table group_names, signatures;
    struct call_group {
        char *members;
        int size, first_rank, last_rank;
    } * groups;
    bool has_unknown_peers;
};

/* Takes every collective with a device's times. `process` is any number of the caller's. */
void matching_add(struct matching *matching, uint32_t process, int64_t rank,
                  const struct systrace_call *call);
void matching_solve(struct matching *matching);
/* For a call that was added. The result borrows from `call` and `matching`. */
struct collective matching_describe(const struct matching *matching, uint32_t process,
                                    const struct systrace_call *call);
/* How many lanes from this one on share their sequence numbers. */
size_t matching_set_size(const struct matching *matching, size_t first);
void matching_free(struct matching *matching);

static inline int64_t call_end_issued_ns(const struct call_end *end)
{
    return ((int64_t)end->end_us - (int64_t)end->since_issue_us) * NS_PER_US;
}
