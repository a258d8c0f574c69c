/* Folds allocations into totals by site, and keeps the makeup of each step's peak. Zeroed is empty.
 */
#pragma once

#include "base/map.h"
#include "base/table.h"
#include "model/event.h"
#include "model/small_totals.h"

struct memory_fold {
    struct table site_keys;
    struct folded_site *sites;
    struct folded_pool *pools;
    size_t site_capacity, pool_count, pool_capacity;
};

/* Ignores a block that cannot be kept. */
void memory_fold_allocate(struct memory_fold *fold, const struct allocation *block,
                          enum phase phase);
/* Fills in the size, stack and device. False for a block that was not recorded. */
bool memory_fold_free(struct memory_fold *fold, struct allocation *block);
/* Both ignore figures that cannot be true. */
void memory_fold_take_small(struct memory_fold *fold, struct site_id id,
                            const struct small_totals *totals);
void memory_fold_free_small(struct memory_fold *fold, const struct allocation *block);
void memory_fold_reserve(struct memory_fold *fold, const struct allocation *total);
void memory_fold_mark_weights(struct memory_fold *fold, const struct allocation *block);
int64_t memory_fold_live_bytes(const struct memory_fold *fold, struct pool_id pool);

enum fold_span {
    FOLD_THIS_STEP,
    FOLD_ALL_STEPS, /* as one, when steps are counted afresh */
};

struct fold_output {
    /* Gets each EVENT_SITE and EVENT_POOL with only its kind and figures set. */
    void (*write)(void *context, const struct event *event);
    void *context;
    uint32_t generation;      /* when it changes, everything is written again */
    uint32_t lost_generation; /* what was written up to it may not have reached the file */
};

/* Writes the sites and pools whose figures so far differ from those last written. */
void memory_fold_write(struct memory_fold *fold, enum fold_span span,
                       const struct fold_output *output);
/* Writes one pool without its sites, if it is new or its reserve has changed. */
void memory_fold_write_pool(struct memory_fold *fold, struct pool_id id,
                            const struct fold_output *output);
void memory_fold_start_step(struct memory_fold *fold);
void memory_fold_free_all(struct memory_fold *fold);
