/*
 * Device memory. The files list the blocks allocated while they were recorded, and each pool's true
 * total. What those blocks do not explain becomes blocks without an operator, so totals stay true.
 */
#pragma once

#include "base/spool.h"
#include "import/feed.h"
#include "model/notes.h"

enum component { COMPONENT_TENSORS, COMPONENT_GRAPH_ENGINE, COMPONENT_WORKSPACE, COMPONENT_COUNT };

/* Amounts and times that a file lacks are -1. */
struct pool_reading {
    enum component component;
    uint32_t device;
    int64_t time_ns, allocated, reserved;
};

/* Zeroed is empty. */
struct pools {
    struct spool spool;
    uint64_t addresses; /* the files give none */
    bool has_entries, lists_blocks[COMPONENT_COUNT];
};

/* COMPONENT_COUNT for a sum of others, or for the whole process. */
enum component component_parse(struct text name);
/* `after` is the pool just after the allocation. */
void pools_add_block(struct pools *pools, struct feed *feed, struct text operator_name,
                     struct pool_reading after, int64_t bytes, int64_t release_ns);
void pools_add_reading(struct pools *pools, struct pool_reading reading);
int pools_feed(struct pools *pools, struct feed *feed, uint32_t thread, struct notes *notes,
               struct error *err);
void pools_free(struct pools *pools);
