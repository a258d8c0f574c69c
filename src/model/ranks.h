/* Decides which processes of one attempt are ranks, and whom the others serve. */
#pragma once

#include "model/notes.h"
#include "model/process.h"

/* Sets role, rank and rank_source. `processes` must be in the order in which they began. */
void ranks_assign(struct process *processes, size_t count, struct notes *notes);
/* For qsort: each rank, then those that serve it; processes of no rank last. */
int ranks_compare(const void *left, const void *right);
