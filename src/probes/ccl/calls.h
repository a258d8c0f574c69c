/* Records the calls of HCCL and NCCL, whose arguments are all integers and pointers. */
#pragma once

#include "probes/ccl/communicators.h"

#define CCL_MOST_ARGUMENTS 10
#define NO_ARGUMENT (-1)

enum ccl_count { COUNT_ONCE, COUNT_FOR_EACH, COUNTS_IN_ARRAY, COUNT_NOTHING, COUNT_UNKNOWN };

/* Where a function has its arguments. The stream follows the communicator. */
struct ccl_shape {
    const char *operation;
    enum collective_pattern pattern;
    enum ccl_count count;
    int count_at, type_at, peer_at, communicator_at;
};

struct ccl_call {
    const struct ccl_library *library;
    void *real;
    const word *arguments; /* CCL_MOST_ARGUMENTS of them */
};

/* While set, this thread's calls are the library's or ours, and not the job's. */
extern __thread bool ccl_is_inside;

/* Each calls the real function, and gives its result. */
int ccl_forward(const struct ccl_call *call);
int ccl_collective(const struct ccl_call *call, const struct ccl_shape *shape);
int ccl_group_start(const struct ccl_call *call);
int ccl_group_end(const struct ccl_call *call);
int ccl_device_wait(const struct ccl_call *call, const char *name);

bool ccl_is_grouping(void);

/* For a function that makes several calls: issue each, then launch them. */
void ccl_issue(const struct ccl_library *library, const struct ccl_shape *shape,
               const word *arguments);
int ccl_launch(const struct ccl_call *call);
