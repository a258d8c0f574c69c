/* Copies stacks from a ring's table into the run, each once a file. Zeroed is ready. */
#pragma once

#include "collector/symboliser.h"
#include "ring/layout.h"
#include "trace/writer.h"

struct frames {
    uint32_t *written_in; /* by stack: the writer's generation */
    uint32_t *chain;
    size_t capacity, chain_capacity;
    struct symboliser *symboliser;
};

/* `stack` must be below MAX_STACKS. */
void frames_write(struct frames *frames, const struct stack_table *table, uint32_t stack,
                  int64_t pid, struct trace_writer *writer);
void frames_free(struct frames *frames);
