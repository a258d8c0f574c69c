/*
 * What the report needs of one family: a rank with the processes that serve it, or a process that
 * serves none. It takes one reading of each, and nothing from other nodes. Zeroed is empty.
 */
#pragma once

#include "analysis/device_time.h"
#include "analysis/left_open.h"
#include "analysis/rank_overview.h"
#include "base/tape.h"

/* A finding about memory, without its description. */
struct claim {
    enum finding_kind kind;
    char id[sizeof((struct finding *)0)->id];
    double weight;
};

struct summary {
    struct rank_overview rank;
    struct number_set lists[STEP_LIST_COUNT];
    struct device_times devices;
    struct left_open open;
    struct notes reading_notes; /* on its files */

    /* Only for a selection of all time. */
    struct claim *claims;
    size_t claim_count;
    struct notes memory_notes;
    bool depends_on_ending; /* of the launch */
};

/* So many processes from `first` on. */
size_t family_size(const struct source *source, size_t first);
/* Adds the rank's laps to `tape`. `tell` hears now and then what share of the work is done. */
void summary_make(struct summary *summary, struct source *source, size_t first,
                  const struct selection *selection, struct tape *tape,
                  void (*tell)(void *context, double share), void *context);
void summary_free(struct summary *summary);
