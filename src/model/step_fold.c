#include "model/step_fold.h"

#include "base/macros.h"

/* Several steps together have these flags only if each of them does. */
#define IN_ALL_STEPS (STEP_DETAILED | STEP_SCHEDULER_KNOWN)

void step_fold_init(struct step_fold *fold, uint32_t first_thread, int64_t now_ns)
{
    *fold = (struct step_fold){.charged_ns = now_ns, .counting_thread = first_thread};
    fold->step = (struct step){.count = 1, .begin_ns = now_ns, .flags = STEP_HOLDS_START_UP};
    fold->whole = fold->step;
    fold->whole.flags |= IN_ALL_STEPS;
}

enum phase step_fold_phase_of(const struct step_fold *fold, uint32_t thread)
{
    enum phase elsewhere = PHASE_NONE;
    for (size_t i = fold->open_count; i-- > 0;) {
        if (fold->open[i].thread == thread && fold->open[i].phase != PHASE_NONE)
            return fold->open[i].phase;
        if (fold->open[i].phase == PHASE_BACKWARD)
            elsewhere = PHASE_BACKWARD;
    }
    return elsewhere;
}

/* A thread that only loads does so in the background, and takes no time from the step. */
static enum phase phase_of_step(const struct step_fold *fold)
{
    for (size_t i = fold->open_count; i-- > 0;)
        if (fold->open[i].phase != PHASE_NONE &&
            (fold->open[i].phase != PHASE_LOADER || !fold->computing_thread ||
             fold->open[i].thread == fold->computing_thread))
            return fold->open[i].phase;
    return PHASE_NONE;
}

enum activity step_fold_activity(const struct step_fold *fold)
{
    enum activity activity = ACTIVITY_NONE;
    bool in_backward = false;
    for (const struct open_part *part = fold->open; part < fold->open + fold->open_count; part++) {
        /* It holds the GIL, whichever thread runs it. */
        if (part->activity == ACTIVITY_GC)
            return ACTIVITY_GC;
        in_backward |= part->phase == PHASE_BACKWARD;
        bool counts = part->thread == step_fold_thread(fold) ||
                      (in_backward && part->activity == ACTIVITY_COLLECTIVE_WAIT);
        bool is_loaders_io = activity == ACTIVITY_LOADER && part->activity == ACTIVITY_IO;
        if (counts && part->activity != ACTIVITY_NONE && !is_loaders_io)
            activity = part->activity;
    }
    return activity;
}

static void charge(struct step_fold *fold, int64_t now_ns)
{
    int64_t spent = MAX(now_ns - fold->charged_ns, 0);
    enum phase phase = phase_of_step(fold);
    fold->step.phase_ns[phase] += spent;
    fold->step.activity_ns[step_fold_activity(fold)] += spent;
    fold->charged_ns += spent;
    if (phase == PHASE_NONE)
        fold->unclaimed_ns += spent;
}

/* With no model call in sight, the graph that backward walks was built in the time before it. */
static void infer_forward(struct step_fold *fold)
{
    fold->step.phase_ns[PHASE_NONE] -= fold->unclaimed_ns;
    fold->step.phase_ns[PHASE_FORWARD] += fold->unclaimed_ns;
    fold->step.flags |= STEP_FORWARD_INFERRED;
}

static void begin_phase(struct step_fold *fold, const struct span *span, uint32_t thread)
{
    if (span->phase != PHASE_LOADER)
        fold->computing_thread = thread;
    fold->saw_forward |= span->phase == PHASE_FORWARD;
    if (span->phase == PHASE_BACKWARD && !fold->saw_forward)
        infer_forward(fold);
    if (span->phase == PHASE_BACKWARD || span->phase == PHASE_LOADER)
        fold->unclaimed_ns = 0;
}

void step_fold_io(struct step_fold *fold, uint32_t thread, int64_t ns, int64_t now_ns)
{
    if (thread != step_fold_thread(fold) || step_fold_activity(fold) != ACTIVITY_NONE)
        return;
    charge(fold, now_ns);
    ns = MIN(ns, fold->step.activity_ns[ACTIVITY_NONE]);
    fold->step.activity_ns[ACTIVITY_NONE] -= ns;
    fold->step.activity_ns[ACTIVITY_IO] += ns;
}

static void begin_span(struct step_fold *fold, const struct event *event)
{
    const struct span *span = &event->span;
    enum phase phase = span->kind == SPAN_PHASE ? span->phase : PHASE_NONE;
    enum activity activity = phase == PHASE_LOADER ? ACTIVITY_LOADER : span->activity;
    if (phase == PHASE_NONE && activity == ACTIVITY_NONE)
        return;
    charge(fold, event->time_ns);
    if (phase != PHASE_NONE)
        begin_phase(fold, span, event->thread);
    if (fold->open_count < MAX_OPEN_PHASES)
        fold->open[fold->open_count++] =
            (struct open_part){span->slot, phase, activity, event->thread};
}

void step_fold_span(struct step_fold *fold, const struct event *event)
{
    if (event->kind == EVENT_SPAN_BEGIN)
        return begin_span(fold, event);
    charge(fold, event->time_ns);
    size_t kept = 0;
    for (size_t i = 0; i < fold->open_count; i++)
        if (fold->open[i].slot != event->span.slot)
            fold->open[kept++] = fold->open[i];
    fold->open_count = kept;
}

struct step step_fold_close(struct step_fold *fold, int64_t now_ns, uint32_t flags, bool afresh)
{
    charge(fold, now_ns);
    struct step closed = fold->step, *whole = &fold->whole;
    closed.flags |= flags;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        whole->phase_ns[i] += closed.phase_ns[i];
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        whole->activity_ns[i] += closed.activity_ns[i];
    for (size_t i = 0; i < COST_COUNT; i++)
        whole->cost_ns[i] = saturating_add(whole->cost_ns[i], closed.cost_ns[i]);
    whole->thread = closed.thread;
    whole->on_cpu_ns += closed.on_cpu_ns;
    whole->waiting_ns += closed.waiting_ns;
    whole->throttled_ns += closed.throttled_ns;
    uint32_t in_all = whole->flags & closed.flags & IN_ALL_STEPS;
    whole->flags = ((whole->flags | closed.flags) & ~(uint32_t)IN_ALL_STEPS) | in_all;
    fold->last_step_ns = closed.flags & STEP_HOLDS_START_UP ? 0 : now_ns - closed.begin_ns;

    fold->step = (struct step){.count = 1, .begin_ns = fold->charged_ns};
    fold->saw_forward = false;
    fold->unclaimed_ns = 0;
    return afresh ? *whole : closed;
}
