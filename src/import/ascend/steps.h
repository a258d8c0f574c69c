/* Ascend's files mark steps in several ways. Without ProfilerStep#N, the best of these is used. */
#pragma once

#include "import/feed.h"

enum step_marks {
    STEPS_OF_TABLE,      /* from the first to the last task with that Step Id */
    STEPS_OF_ITERATIONS, /* of a graph */
    STEPS_OF_RANGES,     /* "step start" */
};

struct found_step {
    int64_t model, number; /* each graph counts its own iterations */
    int64_t begin_ns, end_ns;
};

/* Zeroed is empty. */
struct steps {
    struct found_step *items;
    size_t count, capacity;
    enum step_marks marks;
};

/* Parts of one step may come apart. */
void steps_add(struct steps *steps, enum step_marks marks, struct found_step step);
void steps_feed(struct steps *steps, struct feed *feed);
void steps_free(struct steps *steps);
