/* How often each operator, runtime call and device task ran on the detailed steps, and how long. */
#pragma once

#include "analysis/collective_totals.h"
#include "base/number_set.h"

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

struct work_sharing {
    size_t workers;
    int64_t least_events; /* in a piece of a rank */
    int64_t patience_ns;  /* before it forks for the pieces of a rank */
};

struct work_sharing work_sharing_of(const struct source *source);
/* Makes `collectives` too, unless it is NULL. The results are the same however it is shared. */
void operator_table_make_with(struct operator_table *table, struct collective_totals *collectives,
                              struct source *source, const struct selection *selection,
                              struct work_sharing sharing);
void operator_table_free(struct operator_table *table);
