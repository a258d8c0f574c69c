/* How often each rank made each kind of call in each group, with how many bytes and for how long.
 */
#pragma once

#include "base/table.h"
#include "model/source.h"

struct collective_row {
    int64_t rank;
    uint32_t operation, group, members; /* in `texts` */
    int64_t count, failed, finished, timed;
    bool on_device;
    int64_t total_ns; /* of the timed: from their start, or on the host else their issue */
    int64_t bytes;    /* of those that succeeded; -1 if any size is unknown */
};

struct collective_totals {
    struct table texts;
    struct collective_row *rows; /* by rank, then by time, longest first */
    size_t row_count, row_capacity;
    int64_t first_step, last_step; /* in which a counted call was issued, or NO_STEP */
};

/* Counts the calls that were issued in the selection, whether or not operators were on. */
void collective_totals_make(struct collective_totals *totals, struct source *source,
                            const struct selection *selection);
void collective_totals_free(struct collective_totals *totals);
