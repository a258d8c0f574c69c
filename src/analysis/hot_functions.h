/* The functions in which CPU samples fell. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "model/stacks.h"

struct hot_functions {
    struct hot_function {
        struct text name, file; /* set by hot_functions_finish() */
        bool native;
        int64_t self_ns, total_ns;
        uint64_t last_walk;
    } * rows; /* once finished, the most self time first */
    size_t count, capacity;
    int64_t samples, sampled_ns;
    struct table keys;
    struct map by_stack; /* to its time */
    uint64_t walks;
};

void hot_functions_add(struct hot_functions *hot, const struct sample *sample);
/* A stack's number means something in its own process only. */
void hot_functions_end_process(struct hot_functions *hot, const struct stacks *stacks);
void hot_functions_finish(struct hot_functions *hot);
void hot_functions_free(struct hot_functions *hot);
