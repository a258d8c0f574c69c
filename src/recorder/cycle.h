/*
 * Finds the member that closes a repeating cycle, so that the optimizers or models of one
 * iteration make one step. Members are told apart by any non-zero number. Zeroed is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEMBER_SET_SIZE 64

struct member_set {
    uintptr_t members[MEMBER_SET_SIZE];
    size_t count;
};

struct cycle {
    uintptr_t closer;        /* its return ends a step */
    struct member_set round; /* those seen since the last step ended */
};

/* Whether the member is new. A full set takes no more, and calls none new. */
static inline bool member_set_add(struct member_set *set, uintptr_t member)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->members[i] == member)
            return false;
    if (set->count == MEMBER_SET_SIZE)
        return false;
    set->members[set->count++] = member;
    return true;
}

/* Whether the member came twice without the closer between, which must then have gone. */
static inline bool cycle_repeats(struct cycle *cycle, uintptr_t member)
{
    for (size_t i = 0; i < cycle->round.count; i++)
        if (cycle->round.members[i] == member)
            return true;
    member_set_add(&cycle->round, member);
    return false;
}

static inline void cycle_close(struct cycle *cycle, uintptr_t closer)
{
    cycle->closer = closer;
    cycle->round.count = 0;
}
