/*
 * Finds the loop in a series of calls, told apart by any non-zero number. Unlike the members of a
 * cycle, one may come several times in a round. Zeroed is empty.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LONGEST_PERIOD 32

struct period {
    uint64_t recent[LONGEST_PERIOD]; /* newest first */
    int64_t matched[LONGEST_PERIOD]; /* [n]: calls in a row that equalled the (n+1)th before */
    uint64_t closer;                 /* the last call of a round */
    int closers_per_round, closers_seen;
    int64_t calls_since_closer;
};

/* Gives how many rounds end with this call: 0 or 1, or for a new loop all that it has had. */
int64_t period_add(struct period *period, uint64_t call);
