/* The single blocks behind a process's leaks. Zeroed is empty. */
#pragma once

#include "analysis/block_lives.h"
#include "analysis/memory.h"

/* A leak needs the growth of two steps after the first. */
#define STEPS_FOR_A_LEAK 3

struct leaked_block {
    struct allocation block;
    int64_t step, call;
    uint32_t origin;
    bool is_certain; /* to be live, and to have outlived a later step */
};

struct leaked_blocks {
    struct leaked_block *items; /* by step */
    size_t count, capacity;
    /* Those that outlive a later step than their own, and are no leak. */
    int64_t kept_blocks, kept_bytes;

    struct table origin_keys;
    struct origin *origins;
    size_t origin_capacity;
    struct map growth; /* of an origin in a step, in bytes */
    int64_t steps, first_step;
};

/* Call at each EVENT_STEP, after `lives` has taken it. The last finished step fills the list. */
void leaked_blocks_end_step(struct leaked_blocks *leaked, const struct memory *memory,
                            const struct block_lives *lives, const struct event *end);
void leaked_blocks_free(struct leaked_blocks *leaked);
