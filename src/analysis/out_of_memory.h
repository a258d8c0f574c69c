/* Why a process ran out of memory, from a failed request or from its last state. */
#pragma once

#include "analysis/findings.h"
#include "analysis/memory.h"

/* A fatal failure becomes a finding, and one that was survived a note of the source. */
void out_of_memory_explain(const struct memory *memory, struct source *source,
                           struct findings *findings);
/* "leak", "fragmentation", "spike" or "unknown", for the process's last failed request. */
const char *out_of_memory_cause(const struct memory *memory);
bool out_of_memory_was_fatal(const struct memory *memory);
