/*
 * Adds up where each step's time goes, by phase and by activity. Each moment belongs to the one
 * that began last.
 */
#pragma once

#include "model/event.h"

#define MAX_OPEN_PHASES 64

struct step_fold {
    struct step step;  /* the open one */
    struct step whole; /* all before it, for when the count starts afresh */
    int64_t charged_ns, last_step_ns;
    struct open_part {
        uint32_t slot, phase, activity, thread;
    } open[MAX_OPEN_PHASES];
    size_t open_count;
    uint32_t computing_thread; /* the last in a phase other than the loader, or 0 */
    uint32_t counting_thread;  /* the last to end a step, or else the first of the process */
    bool saw_forward;
    int64_t unclaimed_ns; /* outside phases, since the last batch or backward pass */
};

void step_fold_init(struct step_fold *fold, uint32_t first_thread, int64_t now_ns);
/* The thread's own phase, or else backward, whose nodes may run on any thread. */
enum phase step_fold_phase_of(const struct step_fold *fold, uint32_t thread);
/* Of the thread that steps. */
enum activity step_fold_activity(const struct step_fold *fold);

/* Takes the begins and ends of all spans but operators. */
void step_fold_span(struct step_fold *fold, const struct event *event);
/* The thread has just spent so long on I/O, which no span showed. */
void step_fold_io(struct step_fold *fold, uint32_t thread, int64_t ns, int64_t now_ns);
/* Ends the open step and gives its summary. With `afresh`, that covers all steps so far. */
struct step step_fold_close(struct step_fold *fold, int64_t now_ns, uint32_t flags, bool afresh);

static inline uint32_t step_fold_thread(const struct step_fold *fold)
{
    return fold->computing_thread ? fold->computing_thread : fold->counting_thread;
}
