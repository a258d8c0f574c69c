/*
 * Follows single blocks from allocation to free, on the steps that have them, and judges how long
 * each was held for nothing. Time is counted in calls: an outer operator is one, and so is each
 * allocation, free or access outside operators. Zeroed is empty, but for `on_end`.
 */
#pragma once

#include "analysis/ledger.h"
#include "analysis/operator_calls.h"

#define IDLE_CALLS 3000

enum waste {
    WASTE_EARLY, /* a call frees memory between its allocation and its next use */
    WASTE_LATE,  /* a call allocates between its last use and its free */
    WASTE_IDLE,  /* two uses are more than IDLE_CALLS apart */
    WASTE_COUNT
};

struct life {
    struct allocation block;
    uint32_t thread;
    bool is_live, is_from_operator, was_needed;
    bool outlived_step, died_in_operator; /* set as it ends */
    int64_t number;                       /* from 1, in order of allocation */
    int64_t time_ns, step, steps_before;
    int64_t pool_bytes, reserved_bytes; /* with it */
    int64_t call, last_use;             /* 0 for none */
    int64_t wasted_calls[WASTE_COUNT];  /* the longest; 0 for none */
    int64_t tag;                        /* the caller's own */
};

struct block_lives {
    /* `end` is its free, or NULL if that was not seen. */
    void (*on_end)(void *context, const struct life *life, const struct event *end);
    void *context;

    /* A pool's live bytes are kept current within a step too. */
    struct ledger ledger;
    struct operator_calls calls;
    struct operator_call *call; /* as operator_calls_take() gave it for the last event */
    struct life *items;
    size_t count;
    int64_t first_trusted_call; /* events may be missing before it */
    int64_t unsure_blocks;      /* the first so many may have been freed unseen */

    size_t capacity, *spare, spare_count, spare_capacity, pool_capacity;
    struct pool_lives *pools;
    int64_t allocated, steps;
};

/*
 * Gives the block that the event allocates, or that it accesses for the first time in a call. NULL
 * otherwise. Valid until the next event.
 */
struct life *block_lives_take(struct block_lives *lives, const struct event *event);
struct pool_totals *block_lives_pool(struct block_lives *lives, struct pool_id id);
/* Ends those that still live, and frees it all. */
void block_lives_finish(struct block_lives *lives);
/* "early_allocation" */
const char *waste_name(enum waste waste);
