/* Steps: the ranges ProfilerStep#N, or in a file without them, the optimizer's. */
#pragma once

#include "import/kineto/record.h"

/* Zeroed is empty. */
struct kineto_steps {
    bool has_marks;
    struct step_clue {
        int64_t time_ns;
        bool is_backward; /* else an optimizer's step ended */
    } * clues;
    size_t count, capacity;
};

/* Whether the range is a step. */
bool kineto_steps_take_range(struct kineto_steps *steps, const struct kineto_record *range);
void kineto_steps_take_backward(struct kineto_steps *steps, int64_t begin_ns);
/* Feeds the optimizer's steps if there were no marks. `begin_ns` is the time of the first event. */
void kineto_steps_flush(struct kineto_steps *steps, struct feed *feed, int64_t begin_ns);
void kineto_steps_free(struct kineto_steps *steps);
