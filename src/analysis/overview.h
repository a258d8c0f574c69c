/* Who ran, how many steps, where a step's time goes, and what is missing from the record. */
#pragma once

#include "analysis/device_time.h"
#include "analysis/findings.h"
#include "analysis/speed/speed.h"

struct rank_overview {
    const struct process *process;
    size_t served_by; /* so many processes follow it in the source */
    int64_t steps, first_step, last_step, compile_ns;
    /* Over typical steps: where there are others, not the first, nor those that compile or are
     * detailed. */
    int64_t median_step_ns, typical_steps, typical_ns;
    int64_t phase_ns[PHASE_COUNT], part_ns[PART_COUNT];
    int64_t scheduled_ns, on_cpu_ns, waiting_ns,
        throttled_ns; /* of those that the kernel told of */
    /* Over all steps but the first, unless it is alone. */
    int64_t costed_ns, cost_ns[COST_COUNT];
    bool forward_inferred;
    bool sources[STEP_SOURCE_COUNT];
};

struct overview {
    const struct source *source;
    struct rank_overview *ranks;
    size_t rank_count;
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
