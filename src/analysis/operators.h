/* How often each operator, runtime call and device task ran on the detailed steps, and how long. */
#pragma once

#include "base/number_set.h"
#include "model/source.h"

enum operator_side {
    SIDE_HOST,
    SIDE_DEVICE,
    SIDE_DEVICE_COPY,
    SIDE_API,
    SIDE_DEVICE_COMMUNICATION,
    OPERATOR_SIDE_COUNT
};

struct operator_totals {
    int64_t count, total_ns, self_ns;
    /* Not for SIDE_HOST, where nested overloads count as one call. */
    int64_t min_ns, max_ns;
    double squared_deviations; /* from the mean, summed */
};

struct operator_row {
    int64_t rank;
    uint32_t name; /* in `names` */
    enum operator_side side;
    const char *kind;
    struct operator_totals totals;
};

struct operator_table {
    struct table names;
    struct operator_row *rows; /* by rank and side, then by self time, longest first */
    size_t row_count, row_capacity;
    struct number_set steps; /* all that any row covers */
};

/* Adds to the source's notes. */
void operator_table_make(struct operator_table *table, struct source *source,
                         const struct selection *selection);
void operator_table_free(struct operator_table *table);
