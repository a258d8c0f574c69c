/*
 * Tells a leak from warm-up, caches and noise in a series of live bytes at steps' ends. It keeps
 * the staircase of levels that the series never fell below again. Zeroed is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No leak is found in fewer steps. */
#define RISES_NEEDED 5

struct growth_sample {
    int64_t step, bytes, blocks;
    int64_t work_bytes; /* allocated by the step's forward and backward passes */
    int64_t unseen;     /* steps so far whose ends were summed up with others */
};

struct growth {
    struct stair {
        struct growth_sample from;
        int64_t rises;   /* up to here; stairs between may have been thinned out */
        int64_t highest; /* the series' maximum when it last stood on this stair */
    } * stairs;
    size_t count, capacity;
    int64_t highest;
};

struct trend {
    int64_t first_step, last_step, bytes, blocks;
    double bytes_per_step;
};

enum growth_kind {
    GROWTH_NONE,
    GROWTH_WITH_WORK, /* larger blocks in the same number: longer inputs, or a KV cache */
    GROWTH_LEAK,
};

/* Only changes need be added. */
void growth_add(struct growth *growth, struct growth_sample sample);
/* Whether the series is still climbing at `last_step`, and if so how. */
enum growth_kind growth_judge(const struct growth *growth, int64_t last_step, struct trend *trend);
void growth_free(struct growth *growth);
