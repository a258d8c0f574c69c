/*
 * One process's memory entries, put in an order in which they can have happened. The files give
 * only a step and a stage, and list allocations apart from frees.
 */
#pragma once

#include "import/systrace/entries.h"

struct block_entry {
    uint64_t address;
    int64_t bytes;
    int64_t moment; /* the caller's: where its stage lies within the step */
    uint32_t step, stack, serial;
    uint8_t stage, turn;
    bool is_free;
};

/* Zeroed is empty. */
struct blocks {
    struct block_entry *entries;
    size_t count, capacity;
    struct table stacks;
    int64_t older_frees, missing_frees; /* set by blocks_put_in_order() */
};

/* Appends. Moments start as the usual order of stages, from 0 and below STAGE_COUNT. */
int blocks_read(struct blocks *blocks, const char *path, struct notes *notes, struct error *err);
/*
 * Gives each free its block's size, drops those of unknown blocks, and adds one where an address
 * comes again without. Within a stage it frees as early as can be, so peaks are never too high.
 */
void blocks_put_in_order(struct blocks *blocks);
/* Gives the number of frames. They are valid until the next read. */
size_t blocks_stack(const struct blocks *blocks, uint32_t stack,
                    struct systrace_frame frames[SYSTRACE_MAX_FRAMES]);
void blocks_free(struct blocks *blocks);
