/*
 * Collectives, from NCCL's kernels and gloo's ranges. They are held back, since a file may give its
 * rank and groups only at its end.
 */
#pragma once

#include "import/kineto/groups.h"
#include "import/kineto/pauses.h"

/* Zeroed is empty. */
struct kineto_calls {
    struct kineto_groups groups;
    struct kineto_pauses pauses;
    struct held_call *held;
    size_t count, capacity;
    uint64_t first_launch; /* the least link of a runtime call, or 0 */
    /* Of kernels that name no group. Each group has a stream of its own. */
    uint32_t nameless_stream;
    bool has_nameless_stream, has_several_streams;
};

bool kineto_is_collective_kernel(const struct kineto_record *kernel);
void kineto_calls_take_kernel(struct kineto_calls *calls, const struct kineto_record *kernel,
                              const struct device_task *task);
/* For a range such as "gloo:all_reduce". */
void kineto_calls_take_range(struct kineto_calls *calls, const struct kineto_record *range);
/* Feeds those that are held, for the rank and world size that the feed has by now. */
void kineto_calls_flush(struct kineto_calls *calls, struct feed *feed);
void kineto_calls_free(struct kineto_calls *calls);
