/*
 * The stack of a CPU sample. The native frames are from the tick, and the Python frames from a
 * moment later, so they are joined only if the thread is still in the same call. Zeroed is ready.
 */
#pragma once

#include "base/map.h"
#include "collector/task_clock.h"
#include "collector/watched.h"

struct sample_stacks {
    struct map native; /* from a hash of caller and function to the stack */
    struct code_place interpreter;
};

/* A tick in the kernel may lack registers. */
uint32_t sample_stack(struct sample_stacks *stacks, struct watched *watched, uint32_t thread,
                      const struct task_clock *clock, const struct clock_record *tick);
/* For CPU time of which nothing is known but that it was spent in the kernel, or at all. */
uint32_t sample_stack_kernel(struct watched *watched);
uint32_t sample_stack_missed(struct watched *watched);
void sample_stacks_free(struct sample_stacks *stacks);
