/* One rank's flame chart of allocations, as sysTrace draws it: the time axis counts bytes. */
#pragma once

#include "base/table.h"
#include "cli/compat/systrace/chart.h"

struct stage_totals {
    int64_t step;
    const char *stage;
    int64_t allocated_bytes, freed_bytes, held_bytes;
};

/* Set the first three, and zero the rest. */
struct memory_bars {
    struct chart *chart;
    int64_t rank;
    const char *pool;

    struct table names;
    int64_t stage_begin, end;
    /* Of the open stage. A caller comes before its callees. */
    struct bar {
        uint32_t name, depth;
        int64_t begin, end;
        size_t first_block, end_block;
    } * bars;
    size_t count, capacity;
    size_t *path; /* the bars of the last block */
    size_t depth, path_capacity;
    uint64_t *addresses;
    size_t block_count, block_capacity;
};

/* `frames` are numbers in `names`, innermost first. `address` is 0 for a sum of blocks. */
void memory_bars_add(struct memory_bars *bars, const uint32_t *frames, size_t count, int64_t bytes,
                     uint64_t address);
/* Writes what was added since the last. A stage without blocks gets no bar. */
void memory_bars_end_stage(struct memory_bars *bars, const struct stage_totals *totals);
/* A rank without any bar gets one that says so. */
void memory_bars_finish(struct memory_bars *bars);
