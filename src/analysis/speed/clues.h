/* The line, file or process behind a fault, from the events of the rank that has it worst. */
#pragma once

#include "analysis/speed/fault.h"

struct clues {
    struct buffer where; /* empty if no line stands out */
    bool in_worker, stopped;
    struct buffer rival, file, function;
    int64_t rival_pid;
    double rival_share; /* of one CPU, while it was watched */
    int64_t throttled_ns, step_ns;
    int64_t collections, full_collections, longest_ns;
};

void clues_find(struct clues *clues, const struct fault *fault, const struct pace *pace);
void clues_free(struct clues *clues);
