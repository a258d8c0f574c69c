/*
 * Counts steps from what the probes see; docs/recording/steps.md has the rules. The best source so
 * far counts. Until the count is settled, a better one withdraws it and starts afresh.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* steptrace_step() */
void steps_mark(void);
/* A mark will end the open step, so no lesser source may. */
void steps_expect_mark(void);
/* A range that is a step and has its own number. False if it came too late, and is a label. */
bool steps_numbered_begin(int64_t number);
void steps_numbered_end(void);

void steps_optimizer_end(uintptr_t optimizer);
void steps_backward_end(void);
void steps_loader_begin(void);
void steps_loader_end(bool gave_batch);
/* `model` is 0 for a top-level call that cannot be a step, such as that of a loss function. */
void steps_model_begin(uintptr_t model);
void steps_model_end(uintptr_t model);
bool steps_may_go_by_collectives(void);
/* For a collective of the whole job. `call` is not 0, and the same on every rank. */
void steps_collective_begin(uint64_t call);
void steps_wait_end(void);

/* From any thread. */
int64_t steps_open_number(void);
/* Whether a better source than model calls counts, which saves telling models apart. */
bool steps_outrank_models(void);
/* While true, a probe should look whether the job has made an optimizer, and say so. */
bool steps_await_optimizer_news(void);
void steps_expect_optimizer(void);
/* For a loader worker, whose work belongs to its rank's steps. */
void steps_stop_counting(void);
