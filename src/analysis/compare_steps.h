/* Which step of each side to compare. */
#pragma once

#include "analysis/compare.h"

struct chosen_step {
    int64_t number; /* or WHOLE_RUN */
    uint32_t flags; /* enum step_flag */
    uint32_t pools; /* a bit for each kind that the process has */
    bool has_device_tasks;
    bool has_operators; /* in any step */
};

/* Fails, and lists what was recorded, if a step that was asked for is not among it. */
int compare_choose_steps(const struct compare_request *request,
                         const struct process *const processes[SIDE_COUNT],
                         struct chosen_step chosen[SIDE_COUNT], struct error *err);
