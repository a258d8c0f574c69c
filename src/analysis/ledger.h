/*
 * Follows a process's memory as its events pass. After each EVENT_STEP, every site and pool has
 * that step's figures; after EVENT_OUT_OF_MEMORY, those of that moment. Sites are sent only when
 * they change, so the cursor must not skip: read with SELECT_EVERYTHING. Zeroed is empty.
 */
#pragma once

#include "model/stacks.h"

struct ledger {
    struct stacks stacks;
    /* Both only grow, so an index stays good. */
    struct site *sites;
    struct pool_totals *pools;
    size_t site_count, pool_count;

    size_t site_capacity, pool_capacity;
    struct table site_keys, pool_keys;
};

/* For EVENT_SITE and EVENT_POOL, gives the index that it changed. */
size_t ledger_take(struct ledger *ledger, const struct event *event);
/* Adds the pool if it is new. */
size_t ledger_pool_index(struct ledger *ledger, struct pool_id pool);
void ledger_free(struct ledger *ledger);
