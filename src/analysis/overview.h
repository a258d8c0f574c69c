/* Who ran, how many steps, where a step's time goes, and what is missing from the record. */
#pragma once

#include "analysis/device_time.h"
#include "analysis/findings.h"
#include "analysis/rank_overview.h"
#include "analysis/speed/speed.h"

struct overview {
    const struct source *source;
    struct rank_overview *ranks;
    size_t rank_count;
    bool has_only_slices; /* of time, in place of steps */
    int64_t lost_events;
    struct number_set detailed_steps, partly_detailed_steps, anomaly_steps, lossy_steps;
    struct findings findings;
    struct speed speed;
    struct device_times devices;
};

/* Aligns the source's clocks, and adds to its notes. */
void overview_make(struct overview *overview, struct source *source,
                   const struct selection *selection);
void overview_free(struct overview *overview);

/* Slices of time stand in for steps only where no rank has real ones. */
static inline bool overview_counts_steps_of(const struct overview *overview,
                                            const struct rank_overview *rank)
{
    return overview->has_only_slices || rank->process->step_source != STEPS_BY_TIME;
}

/* Over the ranks. `typical_ns` is the median of their medians, or -1. */
struct overview_steps {
    int64_t fewest, most, typical_ns;
};

struct overview_steps overview_steps(const struct overview *overview);
