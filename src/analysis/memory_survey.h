/* Reads the memory of every chosen process, one at a time, and gathers the findings. */
#pragma once

#include "analysis/findings.h"
#include "analysis/memory.h"

/* `visit` may be NULL. What it gets is freed when it returns. Adds to the source's notes. */
void memory_survey(struct source *source, const struct selection *selection,
                   struct findings *findings,
                   void (*visit)(void *context, const struct memory *memory), void *context);

/* The same a process at a time, each rank before those that serve it. */
struct memory_survey {
    struct source *source;
    struct findings *findings;
    void (*visit)(void *context, const struct memory *memory);
    void *context;
    struct step_clock rank_clock; /* a worker counts no steps, and goes by its rank's */
    bool saw_shortage;            /* then what is said depends on how the launch ended */
};

void memory_survey_read(struct memory_survey *survey, const struct process *process,
                        const struct selection *selection);
/* For memory that has been read. Frees it. */
void memory_survey_judge(struct memory_survey *survey, struct memory *memory);

/* "loader worker 1 (pid 12)" for a process that serves a rank, else empty. */
struct label memory_servant_label(const struct process *process);
/* Once all ranks are in: says whose figures a finding of several has, and sorts. */
void memory_findings_finish(struct findings *findings);
