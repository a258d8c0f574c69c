#include "collector/step_fold.h"

#include "base/macros.h"

void step_fold_init(struct step_fold *fold, int64_t now_ns)
{
    *fold = (struct step_fold){.charged_ns = now_ns};
    fold->step = (struct step){.count = 1, .begin_ns = now_ns, .flags = STEP_HOLDS_START_UP};
    fold->whole = fold->step;
    fold->whole.flags |= STEP_DETAILED;
}

enum phase step_fold_phase_of(const struct step_fold *fold, uint32_t thread)
{
    enum phase elsewhere = PHASE_NONE;
    for (size_t i = fold->open_count; i-- > 0;) {
        if (fold->open[i].thread == thread)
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
        if (fold->open[i].phase != PHASE_LOADER || !fold->computing_thread ||
            fold->open[i].thread == fold->computing_thread)
            return fold->open[i].phase;
    return PHASE_NONE;
}

static void charge(struct step_fold *fold, int64_t now_ns)
{
    int64_t spent = MAX(now_ns - fold->charged_ns, 0);
    enum phase phase = phase_of_step(fold);
    fold->step.phase_ns[phase] += spent;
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
    if (fold->open_count < MAX_OPEN_PHASES)
        fold->open[fold->open_count++] = (struct open_phase){span->slot, span->phase, thread};
}

void step_fold_phase(struct step_fold *fold, const struct event *event)
{
    charge(fold, event->time_ns);
    if (event->kind == EVENT_SPAN_BEGIN) {
        begin_phase(fold, &event->span, event->thread);
        return;
    }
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
    uint32_t detailed = whole->flags & closed.flags & STEP_DETAILED;
    whole->flags = ((whole->flags | closed.flags) & ~(uint32_t)STEP_DETAILED) | detailed;

    fold->step = (struct step){.count = 1, .begin_ns = fold->charged_ns};
    fold->saw_forward = false;
    fold->unclaimed_ns = 0;
    return afresh ? *whole : closed;
}
