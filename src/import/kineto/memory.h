/* The events "[memory]" and "[OutOfMemory]". */
#pragma once

#include "base/map.h"
#include "import/kineto/record.h"

#define KINETO_MAX_POOLS 64

/* Zeroed is empty. Threads follow one another in a file, so what came first shows only at its end.
 */
struct kineto_memory {
    struct kineto_pool {
        struct pool_id id;
        int64_t first_ns, older_bytes; /* in use before its first event */
    } pools[KINETO_MAX_POOLS];
    size_t pool_count;
    struct first_use {
        uint64_t address;
        int64_t time_ns, bytes; /* negative for a free */
        size_t pool;
    } * uses;
    size_t use_count, use_capacity;
    struct map uses_by_address;
};

void kineto_memory_take(struct kineto_memory *memory, const struct kineto_record *record,
                        bool has_failed);
/* Feeds what was in use when the profile began. */
void kineto_memory_feed_older(struct kineto_memory *memory, struct feed *feed);
void kineto_memory_free(struct kineto_memory *memory);
