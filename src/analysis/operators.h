/* How often each operator ran on the detailed steps, and for how long. */
#pragma once

#include "base/number_set.h"
#include "model/source.h"

struct operator_totals {
    int64_t count, total_ns, self_ns;
};

struct operator_row {
    int64_t rank;
    uint32_t name; /* in `names` */
    enum span_kind kind;
    struct operator_totals totals;
};

struct operator_table {
    struct table names;
    struct operator_row *rows; /* by rank, then by self time, longest first */
    size_t row_count, row_capacity;
    struct number_set steps; /* all that any row covers */
};

/* Adds to the source's notes. */
void operator_table_make(struct operator_table *table, struct source *source,
                         const struct selection *selection);
void operator_table_free(struct operator_table *table);
