/*
 * Switches the probes that are too dear to leave on. The process decides by itself, at the end of
 * a step or when the collector rings: ranks need not talk, and a lost collector leaves nothing on.
 */
#pragma once

#include "recorder/recorder.h"

struct detail_probe {
    /*
     * Gets LEVEL_OP or LEVEL_KERNEL, or LEVEL_STEP for off, whenever that changes. Calls come one
     * at a time, on any thread that records, and may come from inside an operator or a callback.
     */
    void (*set_level)(enum level level);
    bool only_kernels; /* it records nothing at LEVEL_OP */
    /* Whether it is off, but still slows the job while its last work comes in. May be NULL. */
    bool (*lingers)(void);
    struct detail_probe *next;
};

/* How the count of steps passes from one to the next. */
struct boundary {
    enum step_source source;
    int64_t ended, next;
    unsigned flags;
    /* Until the count is settled, what begins may yet turn out to be part of the first step. */
    bool may_be_first, is_surely_first;
    bool evaluated; /* the step that ended had more model calls than training needs */
};

extern _Atomic bool detail_on;

/* `probe` must last. It starts off, and is set at once if detail is on. */
void detail_offer(struct detail_probe *probe);
/* Records the boundary, with detail switched around it. */
void detail_cross(struct boundary boundary);
/* Ends what only level auto wanted of the open step. */
void detail_cut_short(void);
/* For a process that will count no steps. */
void detail_forget_steps(void);
/* At exit. */
void detail_explain_unopened_window(void);
/* Overrides all else from now on. For benchmarks. */
void detail_force(bool on);
void detail_answer_bell(void);

static inline bool detail_is_on(void)
{
    return atomic_load_explicit(&detail_on, memory_order_relaxed);
}

/* Lets a job without steps be switched. For hooks that are called often, with no lock held. */
static inline void detail_poll(void)
{
    struct ring *ring = atomic_load_explicit(&recorder_attachment->ring, memory_order_relaxed);
    if (LIKELY(ring) && UNLIKELY(atomic_load_explicit(&ring->control.bell, memory_order_relaxed)))
        detail_answer_bell();
}
