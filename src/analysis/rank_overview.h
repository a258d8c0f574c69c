/* One rank's steps, and where a typical one's time goes. */
#pragma once

#include "base/median.h"
#include "base/number_set.h"
#include "model/parts.h"
#include "model/process.h"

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

enum step_list {
    STEPS_DETAILED,
    STEPS_PARTLY_DETAILED,
    STEPS_AFTER_ANOMALY,
    STEPS_LOSSY,
    STEP_LIST_COUNT
};

/* The best class that has any step is the typical one. */
enum step_class { CLASS_PLAIN, CLASS_DETAILED, CLASS_WARM_UP, CLASS_COUNT };

struct step_totals {
    struct median median;
    int64_t count, ns, phase_ns[PHASE_COUNT], forward_inferred;
    int64_t part_ns[PART_COUNT], scheduled_ns, on_cpu_ns, waiting_ns, throttled_ns;
};

/* Zeroed with the first two is ready. */
struct step_survey {
    struct rank_overview *rank; /* zeroed but for its process */
    struct number_set *lists;   /* by enum step_list */
    struct step_totals classes[CLASS_COUNT];
    struct event first;
};

/* Takes the events of the chosen steps. */
void step_survey_take(struct step_survey *survey, const struct event *event);
void step_survey_end(struct step_survey *survey);
