/* Finds hangs and crashes. Its time does not grow with the length of the run. */
#pragma once

#include "analysis/findings.h"
#include "model/source.h"

/* It judges all ranks, whichever are selected. Each node's times must still be its own. */
void trouble_find(struct source *source, const struct selection *selection,
                  struct findings *findings);
/* Drops a crash whose rank has an `oom` finding, which says more about the same death. */
void trouble_yield_to_memory(struct findings *findings);
