/* Tells a pause inside the training loop from what comes after it, by the job's source. */
#pragma once

#include "model/stacks.h"

/* Whether `now` is inside a loop that `earlier` was in. True where the source cannot be read. */
bool loops_hold_both(const struct stacks *stacks, uint32_t earlier, uint32_t now, int64_t pid);
