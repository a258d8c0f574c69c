/* record_function ranges, seen without an operator callback, and the steps that they mark. */
#pragma once

#include "model/event.h"

void torch_ranges_start(void);

/* For a RecordFunction that may end anywhere. A second call for the same one does nothing. */
void torch_range_begin(const void *function, enum span_kind kind, struct text name);
/* Does nothing for one that was not begun. */
void torch_range_end(const void *function);
/* For a pass that is inside no other phase, but maybe in an optimizer's closure. */
void torch_ranges_backward_end(void);

/* Whose step the next optimizer range of this thread is; 0 if unknown. */
extern __thread uintptr_t torch_next_optimizer;
#define OPTIMIZER_STEP_PREFIX "Optimizer.step#"
