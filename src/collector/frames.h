/*
 * One process's stacks, from the job's table and from the collector's own looks, under one
 * numbering. Each goes into the run once a file. Zeroed is ready.
 */
#pragma once

#include "collector/symboliser.h"
#include "model/stacks.h"
#include "ring/layout.h"
#include "trace/writer.h"

struct frames {
    struct stacks tree;
    struct table keys;
    size_t own_count;     /* of the stacks that the job's table did not bring */
    uint32_t *of_job;     /* by the job's number */
    uint32_t *written_in; /* by stack: the writer's generation */
    uint32_t *chain;
    size_t job_capacity, written_capacity, chain_capacity;
    struct symboliser *symboliser;
};

/* Names native frames at once, while the process lives. `stack` must be below RING_STACKS. */
uint32_t frames_adopt(struct frames *frames, const struct stack_table *table, uint32_t stack,
                      int64_t pid);
/* Gives `frame.caller` plus one call, or just the caller once the collector's share is used up. */
uint32_t frames_push(struct frames *frames, const struct frame *frame);
bool frames_are_full(const struct frames *frames);
void frames_write(struct frames *frames, uint32_t stack, struct trace_writer *writer);
/* Gives stacks the numbers that they have in the files already. Only while `frames` is empty. */
void frames_restore(struct frames *frames, const struct stacks *written);
void frames_free(struct frames *frames);
