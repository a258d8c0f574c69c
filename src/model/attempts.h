/* Sorts the processes of a run directory into attempts. Nodes never have to agree on a number. */
#pragma once

#include "model/source.h"

/*
 * `processes` must be in the order in which they began. Fills `attempt_of` for each, and gives
 * the attempts, oldest first, for the caller to free.
 */
struct attempt *attempts_find(const struct process *processes, size_t count, size_t *attempt_of,
                              size_t *attempt_count);

/* With the length that `time` would give: a job may import for long before it first records. */
struct attempt attempt_as_launched(const struct source *source, size_t index);
