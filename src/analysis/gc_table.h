/* Python's collections, by generation. Zeroed is empty. */
#pragma once

#include "base/macros.h"
#include "model/event.h"

#define GC_GENERATIONS 3

struct gc_table {
    /* The last is for those whose result was not recorded. */
    struct gc_row {
        int64_t count, total_ns, max_ns, collected, uncollectable;
    } rows[GC_GENERATIONS + 1];
    int64_t count;
};

static inline void gc_table_add(struct gc_table *table, const struct span *span, int64_t ns)
{
    bool known = span->flags & SPAN_HAS_GC_RESULT && span->gc.generation < GC_GENERATIONS;
    struct gc_row *row = &table->rows[known ? span->gc.generation : GC_GENERATIONS];
    table->count++;
    row->count++;
    row->total_ns = saturating_add(row->total_ns, ns);
    row->max_ns = MAX(row->max_ns, ns);
    row->collected = known ? saturating_add(row->collected, span->gc.collected) : -1;
    row->uncollectable = known ? saturating_add(row->uncollectable, span->gc.uncollectable) : -1;
}
