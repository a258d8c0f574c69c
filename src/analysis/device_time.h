/* What each device did, from its tasks. All times are unions, so none exceeds the span. */
#pragma once

#include "analysis/findings.h"
#include "base/map.h"
#include "model/source.h"

struct device_time {
    const struct process *rank;
    struct device device;
    int64_t tasks;
    int64_t span_ns; /* from the first task to the last, less the time between windows */
    int64_t busy_ns, compute_ns, communication_ns;
    int64_t overlap_ns; /* it is in both of those */
    /* Without kernel or collective, in a span that tasks which only wait or control widen too. */
    int64_t free_ns;
    int64_t gaps_ns; /* the same, from the first kernel or collective to the last */
    /* Over whole steps past start-up. It is starved while its next task has not been launched. */
    int64_t steady_ns, starved_ns, steps, first_step, last_step;
};

/* Zeroed is empty. */
struct device_times {
    struct device_time *items; /* by rank */
    size_t count, capacity;
};

/* Takes the events of one rank after another. Zeroed with `times` and `selection` is ready. */
struct device_survey {
    struct device_times *times;
    const struct selection *selection;
    struct device_unions *unions; /* of the rank's devices, which are the last in `times` */
    size_t count, capacity;
    struct map launched_ns[2]; /* by link: the newer, then the older */
    struct number_set detailed_steps, unsteady_steps;
    struct map pause_begins, pause_ends; /* by the step that follows */
    int64_t last_ended_step, last_end_ns;
};

void device_survey_take(struct device_survey *survey, const struct process *rank,
                        const struct event *event);
void device_survey_end_rank(struct device_survey *survey);
/* Adds a finding for devices that their hosts starve, unless another explains it. Gives its
 * slowdown, or -1. */
double device_times_judge(const struct device_times *times, struct findings *findings);
