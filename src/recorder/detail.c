#include "recorder/detail.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "recorder/budget.h"
#include "recorder/cost.h"
#include "recorder/record.h"
#include "recorder/small_blocks.h"
#include "recorder/windows.h"
#include "ring/solo.h"

/* So long, a change waits for the end of the step, as whole steps are worth more. */
#define PATIENCE_NS NS_PER_SECOND

_Atomic bool detail_on;

/* It checks errors, so a signal handler cannot deadlock on it. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct detail_probe *probes;
static enum level level, probes_level;
static bool forced, was_asked;
static struct windows windows;

static struct plan {
    bool has_steps;
    struct budget budget;
    /* Of the open step. */
    int64_t step, began_ns, cost_before_ns;
    bool may_be_first, auto_wants, was_switched;
    int64_t patient_until_ns; /* 0 if no change waits */
    /* Of the orders so far. */
    uint64_t attachment;
    uint32_t version, stops;
} plan;

static void start_plan(void)
{
    const struct settings *settings = recorder_settings();
    plan = (struct plan){.step = settings->first_step};
    if (settings->level == LEVEL_AUTO)
        plan.budget.share = settings->budget_ppm / 1e6;
}

static enum level asked_level(int64_t now_ns, bool at_boundary)
{
    enum level asked = windows_level(&windows, plan.step, now_ns, at_boundary);
    if (!plan.may_be_first)
        return asked;
    enum level as_first = windows_level(&windows, windows.settings->first_step, now_ns, false);
    return MAX(asked, as_first);
}

static enum level wanted_level(int64_t now_ns, bool at_boundary)
{
    enum level asked = asked_level(now_ns, at_boundary);
    was_asked |= asked != LEVEL_STEP;
    return forced ? level : MAX(asked, plan.auto_wants ? LEVEL_OP : LEVEL_STEP);
}

static void set_level(enum level wanted)
{
    level = wanted;
    detail_on = level != LEVEL_STEP;
    struct ring *ring = recorder_attachment->ring;
    if (ring && level != LEVEL_STEP)
        solo_end(ring);
    for (const struct detail_probe *probe = probes; probe && probes_level != level;
         probe = probe->next)
        probe->set_level(level);
    probes_level = level;
}

static bool all_probes_want_kernels(void)
{
    const struct detail_probe *probe = probes;
    while (probe && probe->only_kernels)
        probe = probe->next;
    return probes && !probe;
}

static bool gives_detail(enum level at)
{
    return at == LEVEL_KERNEL || (at != LEVEL_STEP && !all_probes_want_kernels());
}

static bool any_probe_lingers(void)
{
    const struct detail_probe *probe = probes;
    while (probe && !(probe->lingers && probe->lingers()))
        probe = probe->next;
    return probe != NULL;
}

/* For a step that is not called detailed. */
static void explain_plain_step(void)
{
    static bool noted;
    if (any_probe_lingers())
        record_detail_switch(false);
    if (level == LEVEL_STEP || noted)
        return;
    noted = true;
    recorder_note("Level op recorded nothing, as no framework's operators are hooked. The job "
                  "has kernels: --level kernel records them.");
}

static void say_how_it_started(void)
{
    recorder_edit_facts()->detailed_from_start = probes && gives_detail(level);
    recorder_release_facts();
}

/* The child counts its own steps. Its probes are switched later, as that takes locks. */
static void start_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    start_plan();
    windows.ordered.state = WINDOW_NONE;
    if (detail_on)
        level = wanted_level(clock_ns(CLOCK_MONOTONIC), false);
    detail_on = level != LEVEL_STEP;
    say_how_it_started();
}

/* Gives the time, or 0 if this thread is in here already or, without `waits`, another is. */
static int64_t enter(bool waits)
{
    if ((waits ? pthread_mutex_lock(&lock) : pthread_mutex_trylock(&lock)) != 0)
        return 0;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!windows.settings) {
        windows_init(&windows, recorder_settings(), now_ns);
        start_plan();
        set_level(wanted_level(now_ns, false));
        pthread_atfork(NULL, NULL, start_child);
    }
    return now_ns;
}

static void leave(int64_t now_ns)
{
    struct ring *ring = recorder_attachment->ring;
    if (ring) {
        struct control_words *words = &ring->control;
        int64_t wake_ns = plan.patient_until_ns ?: windows_next_change_ns(&windows, now_ns);
        int64_t period = budget_period(&plan.budget);
        atomic_store_explicit(&words->level, level, memory_order_relaxed);
        atomic_store_explicit(&words->window, windows.ordered.state, memory_order_relaxed);
        atomic_store_explicit(&words->steps_left, windows.ordered.steps, memory_order_relaxed);
        atomic_store_explicit(&words->until_ns, windows.ordered.until_ns, memory_order_relaxed);
        atomic_store_explicit(&words->auto_period, period, memory_order_relaxed);
        atomic_store_explicit(&words->wake_ns, wake_ns, memory_order_relaxed);
        atomic_store_explicit(&words->heeded_version, plan.version, memory_order_release);
    }
    pthread_mutex_unlock(&lock);
}

/* One that is being written is left, as the bell follows it. */
static void take_order(int64_t now_ns)
{
    struct ring *ring = recorder_attachment->ring;
    if (!ring)
        return;
    if (plan.attachment != recorder_attachment->serial) {
        plan.attachment = recorder_attachment->serial;
        plan.version = plan.stops = 0;
    }
    const struct control_words *words = &ring->control;
    uint32_t version = words->order_version;
    if (version == plan.version || version % 2)
        return;
    uint32_t stops = words->stops;
    struct ordered_window ordered = {WINDOW_WAITING, words->order_level, words->order_first_step,
                                     words->order_steps, words->order_ns};
    if (version != words->order_version)
        return;
    if (stops != plan.stops)
        windows_stop(&windows, plan.step, now_ns);
    if (ordered.level == LEVEL_OP || ordered.level == LEVEL_KERNEL)
        windows.ordered = ordered;
    plan.version = version;
    plan.stops = stops;
}

static void switch_inside_step(enum level wanted)
{
    bool was_on = gives_detail(level), is_on = gives_detail(wanted);
    plan.was_switched |= wanted != level;
    if (!was_on && is_on)
        record_detail_switch(true);
    set_level(wanted);
    if (was_on && !is_on)
        record_detail_switch(false);
}

static void reconsider(int64_t now_ns)
{
    take_order(now_ns);
    if (!windows_are_overdue(&windows, now_ns) && wanted_level(now_ns, false) == level) {
        plan.patient_until_ns = 0;
        return set_level(level);
    }
    if (plan.has_steps && !plan.patient_until_ns)
        plan.patient_until_ns = now_ns + PATIENCE_NS;
    if (now_ns < plan.patient_until_ns)
        return;
    plan.patient_until_ns = 0;
    windows_advance(&windows, plan.step, now_ns, false);
    switch_inside_step(wanted_level(now_ns, false));
    windows.is_owed &= !(plan.has_steps && detail_on && now_ns >= windows.from_ns);
}

void detail_answer_bell(void)
{
    int64_t now_ns = enter(false);
    if (!now_ns)
        return;
    int saved_errno = errno;
    struct ring *ring = recorder_attachment->ring;
    if (ring)
        ring->control.bell = false;
    reconsider(now_ns);
    leave(now_ns);
    errno = saved_errno;
}

static void account_for_step(int64_t now_ns, bool is_like_others)
{
    int64_t cost_ns = cost_total_ns(COST_DETAIL);
    if (is_like_others && probes && plan.budget.share > 0 && plan.has_steps && !plan.was_switched)
        budget_take_step(&plan.budget,
                         !detail_on        ? NOT_DETAILED
                         : plan.auto_wants ? DETAILED_BY_AUTO
                                           : DETAILED_ON_REQUEST,
                         now_ns - plan.began_ns, MAX(cost_ns - plan.cost_before_ns, 0));
    plan.began_ns = now_ns;
    plan.cost_before_ns = cost_ns;
    plan.has_steps = true;
    plan.was_switched = false;
    plan.patient_until_ns = 0;
}

/* Gives flags for the boundary. */
static unsigned plan_step(const struct boundary *boundary, int64_t now_ns)
{
    /* A loop of collectives is often only start-up, so its numbers choose nothing. */
    if (boundary->source == STEPS_BY_COLLECTIVE) {
        account_for_step(now_ns, false);
        return 0;
    }
    /* An evaluation is no anomaly, but its detail must be paid for. */
    account_for_step(now_ns,
                     !(boundary->flags & BOUNDARY_RESTARTS) && (detail_on || !boundary->evaluated));
    int64_t first_step = windows.settings->first_step;
    plan.step = boundary->is_surely_first ? first_step : boundary->next;
    plan.may_be_first = boundary->may_be_first;
    bool is_auto = !source_is_off(SOURCE_AUTO) && !all_probes_want_kernels();
    bool follows_anomaly = is_auto && budget_follows_anomaly(&plan.budget);
    plan.auto_wants = follows_anomaly || (is_auto && budget_schedules(&plan.budget, plan.step,
                                                                      plan.step - first_step + 1));
    return follows_anomaly ? BOUNDARY_NEXT_FOLLOWS_ANOMALY : 0;
}

void detail_cross(struct boundary boundary)
{
    int64_t now_ns = enter(true);
    if (!now_ns)
        return record_step(boundary.source, boundary.ended, boundary.next,
                           boundary.flags | (detail_is_on() ? BOUNDARY_NEXT_DETAILED : 0));
    take_order(now_ns);
    boundary.flags |= plan_step(&boundary, now_ns);
    windows_advance(&windows, boundary.next, now_ns, true);
    enum level wanted = wanted_level(now_ns, true);
    windows.is_owed &= now_ns < windows.from_ns;
    if (wanted == LEVEL_STEP)
        set_level(wanted);
    small_blocks_end_step(wanted != LEVEL_STEP);
    record_step(boundary.source, boundary.ended, boundary.next,
                boundary.flags | (gives_detail(wanted) ? BOUNDARY_NEXT_DETAILED : 0));
    set_level(wanted);
    if (!gives_detail(wanted))
        explain_plain_step();
    leave(now_ns);
}

void detail_cut_short(void)
{
    int64_t now_ns = enter(true);
    if (!now_ns)
        return;
    plan.auto_wants = false;
    switch_inside_step(wanted_level(now_ns, false));
    leave(now_ns);
}

void detail_forget_steps(void)
{
    int64_t now_ns = enter(true);
    if (!now_ns)
        return;
    start_plan();
    plan.step = NO_STEP;
    set_level(wanted_level(now_ns, false));
    say_how_it_started();
    leave(now_ns);
}

void detail_explain_unopened_window(void)
{
    /* A process without steps may be a launcher or a brief helper. */
    if (!plan.has_steps || was_asked || windows.stopped)
        return;
    const struct settings *settings = windows.settings;
    if (clock_ns(CLOCK_MONOTONIC) < windows.from_ns)
        recorder_note("The job ended before the window of --delay opened.");
    else if (settings->steps.count)
        recorder_note("The window of --steps never opened: the job ran none of those steps%s.",
                      settings->is_timed ? " in the chosen time" : "");
}

void detail_force(bool on)
{
    int64_t now_ns = enter(true);
    if (!now_ns)
        return;
    forced = true;
    set_level(on ? LEVEL_OP : LEVEL_STEP);
    leave(now_ns);
}

void detail_offer(struct detail_probe *probe)
{
    int64_t now_ns = enter(true);
    if (!now_ns)
        return;
    if (recorder_attachment->ring)
        reconsider(now_ns);
    else
        set_level(wanted_level(now_ns, false));
    probe->next = probes;
    probes = probe;
    if (level != LEVEL_STEP)
        probe->set_level(level);
    recorder_edit_facts()->can_record_operators = true;
    say_how_it_started();
    recorder_release_facts();
    leave(now_ns);
}
