/* How often each rank made each kind of call in each group, with how many bytes and for how long.
 */
#pragma once

#include "base/map.h"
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

#define NO_COLLECTIVES ((struct collective_totals){.first_step = NO_STEP, .last_step = NO_STEP})

/* Adds one rank's rows. */
struct collective_pass {
    struct collective_totals *totals;
    const struct selection *selection;
    const struct process *process;
    size_t first_row;
    struct table row_keys;
    struct map began_ns; /* of the counted calls that are open */
};

struct collective_pass collective_pass_begin(struct collective_totals *totals,
                                             const struct selection *selection,
                                             const struct process *process);
void collective_pass_read(struct collective_pass *pass, struct source *source);
/* In place of that, for a selection of all time: takes each EVENT_COLLECTIVE. */
void collective_pass_take(struct collective_pass *pass, const struct event *event);
void collective_pass_end(struct collective_pass *pass);

/* For what a forked worker hands back. An event keeps only what a pass needs. */
void collective_totals_pack(const struct collective_totals *totals, struct buffer *out);
void collective_totals_add_packed(struct collective_totals *totals, struct text packed);
void collective_event_pack(const struct event *event, struct buffer *out);
void collective_event_scan(struct event *event, struct scanner *in);
