/*
 * Follows findings from look to look. One is told only once it has lasted, and is called resolved
 * only on evidence, never because it has left the steps that a look reads. Zeroed is empty.
 */
#pragma once

#include "cli/live/view.h"

#define KIND_BIT(kind) (1U << (kind))
#define SPEED_KINDS \
    (KIND_BIT(FINDING_SLOW_RANK) | KIND_BIT(FINDING_SLOW_STEPS) | KIND_BIT(FINDING_IMBALANCE))
#define DEATHS (KIND_BIT(FINDING_CRASH) | KIND_BIT(FINDING_OOM))
#define ALL_KINDS (KIND_BIT(FINDING_KIND_COUNT) - 1)

/* What one look saw. */
struct judgement {
    struct findings findings; /* the tracker takes them */
    unsigned kinds;           /* that it looked for */
    /* Where its reading began, for speed and for memory; NO_STEP for the run's start. */
    int64_t speed_from_step, memory_from_step;
    bool is_last, is_whole; /* the attempt's last look; and this is what `report` finds */
    bool all_stalled, any_stalled;
    int64_t now_ns, last_step, median_step_ns, mean_step_ns;
    const struct live_rank *ranks;
    size_t rank_count;
};

struct tracker {
    struct live_finding *items; /* first the `told`, worst first */
    size_t count, told, capacity;
};

void tracker_take(struct tracker *tracker, struct judgement *judgement);
/* Whether one of these kinds has been seen, or missed, and awaits a second look. */
bool tracker_is_in_doubt(const struct tracker *tracker, unsigned kinds);
void tracker_free(struct tracker *tracker);
