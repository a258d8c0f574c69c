/* Reads the memory of every chosen process, one at a time, and gathers the findings. */
#pragma once

#include "analysis/findings.h"
#include "analysis/memory.h"

/* `visit` may be NULL. What it gets is freed when it returns. Adds to the source's notes. */
void memory_survey(struct source *source, const struct selection *selection,
                   struct findings *findings,
                   void (*visit)(void *context, const struct memory *memory), void *context);
/* "loader worker 1 (pid 12)" for a process that serves a rank, else empty. */
struct label memory_servant_label(const struct process *process);
