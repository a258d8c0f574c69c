/*
 * Notices that one process makes no progress, and writes down where it stands. Whether that is a
 * hang depends on the other ranks, and is for readers to say.
 */
#pragma once

#include "collector/last_calls.h"
#include "collector/progress.h"
#include "model/step_fold.h"

#define RECENT_STEPS 7

struct stalls {
    struct watched *watched;
    const struct step_fold *fold;
    struct progress progress;
    struct last_calls calls;
    uint32_t flags, backward_stack;
    int64_t work_began_ns; /* in the open step; 0 during start-up */
    int64_t step_ns[RECENT_STEPS];
    size_t step_count;
    int64_t checked_ns, look_due_ns;
    int64_t inherited_ns;
    bool stopped;

    /* The latest stall is kept for a while after it lapses, as the process may only be dying. */
    struct stall latest;
    uint32_t stack;
    int64_t snapshot_ns, lapsed_ns, broken_ns;
};

/* Borrows both. What follows takes the time and thread from `watched->now`. */
void stalls_init(struct stalls *stalls, struct watched *watched, const struct step_fold *fold);

/* An operator, tensor, range or mark. Threads in the background may go on during a hang. */
static inline void stalls_take_work(struct stalls *stalls)
{
    const struct event *now = &stalls->watched->now;
    if (now->thread == step_fold_thread(stalls->fold))
        stalls->progress.made_ns = now->time_ns;
}

void stalls_take_phase(struct stalls *stalls, const struct span *begun);
void stalls_take_step(struct stalls *stalls, bool afresh);
void stalls_take_call(struct stalls *stalls, const struct collective *call);
/* An uncaught exception or a call to exit, with its stack. */
void stalls_take_failure(struct stalls *stalls, uint32_t stack);

/* Takes over from a killed collector. Its stall, if any, stands until the job next records work. */
void stalls_inherit(struct stalls *stalls, struct stall stall);

/* After each drain. */
void stalls_check(struct stalls *stalls, int64_t now_ns);
/* Once the process's end is filled in. */
void stalls_end(struct stalls *stalls);
void stalls_free(struct stalls *stalls);
