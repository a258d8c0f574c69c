/* Adds up where each step's time goes. Each moment belongs to the phase that began last. */
#pragma once

#include "model/event.h"

#define MAX_OPEN_PHASES 64

struct step_fold {
    struct step step;  /* the open one */
    struct step whole; /* all before it, for when the count starts afresh */
    int64_t charged_ns;
    struct open_phase {
        uint32_t slot, phase, thread;
    } open[MAX_OPEN_PHASES];
    size_t open_count;
    uint32_t computing_thread; /* the last in a phase other than the loader, or 0 */
    bool saw_forward;
    int64_t unclaimed_ns; /* outside phases, since the last batch or backward pass */
};

void step_fold_init(struct step_fold *fold, int64_t now_ns);
/* The thread's own phase, or else backward, whose nodes may run on any thread. */
enum phase step_fold_phase_of(const struct step_fold *fold, uint32_t thread);

/* Takes the begins and ends of phase spans. */
void step_fold_phase(struct step_fold *fold, const struct event *event);
/* Ends the open step and gives its summary. With `afresh`, that covers all steps so far. */
struct step step_fold_close(struct step_fold *fold, int64_t now_ns, uint32_t flags, bool afresh);
