#include "cli/live/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "analysis/overview.h"
#include "analysis/redaction/redacted.h"
#include "analysis/summary/summaries.h"
#include "base/clock.h"
#include "cli/live/figures.h"
#include "cli/live/judging.h"
#include "collector/identity.h"
#include "model/attempts.h"
#include "trace/run.h"

/* A restart count has the scheduler's in its millions. */
#define OWN_RESTARTS 1000000
#define MOST_MISSED_ATTEMPTS 8
/* With no end on record: if its processes here are gone, and if some ran elsewhere. */
#define GONE_AFTER_NS (2 * NS_PER_SECOND)
#define ABANDONED_AFTER_NS (60 * NS_PER_SECOND)
/* A clock that is behind and a file system that lags must not end a view together. */
#define BEYOND_SKEW_NS (3600 * NS_PER_SECOND)

struct view_memory {
    struct judging judging;
    /* One of the attempt's launches. Its number may change as more nodes appear. */
    char launch[sizeof((struct process_facts *)0)->launch];
    int64_t restart;
    int64_t missed_attempt;  /* the first that has ended without a last look; 0 for none */
    int64_t end_ns, grew_ns; /* of its record, and when that last changed */
};

static bool holds(const struct source *source, const char *launch, int64_t restart)
{
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (strcmp(process->facts.launch, launch) == 0 &&
            (restart < 0 || (process->role != ROLE_LAUNCHER && process->facts.restart == restart)))
            return true;
    }
    return false;
}

static bool is_another_attempt(const struct live_view *view, const struct source *source)
{
    return *view->memory->launch && !holds(source, view->memory->launch, view->memory->restart);
}

/* An attempt that has been replaced gets its last look first, as it holds why it failed. */
static struct source *open_attempt(struct live_view *view)
{
    struct view_memory *memory = view->memory;
    struct source *newest =
        run_open(view->path, (struct attempt_choice){0, view->launch}, &view->failure);
    if (!newest)
        return NULL;
    int64_t number = (int64_t)newest->attempt + 1;
    if (!*memory->launch && !memory->missed_attempt && view->launch)
        memory->missed_attempt = number - MIN(newest->processes->facts.restart % OWN_RESTARTS,
                                              MIN(number - 1, MOST_MISSED_ATTEMPTS));
    else if (is_another_attempt(view, newest))
        memory->missed_attempt = MAX(memory->missed_attempt, view->attempt + view->is_over);
    view->has_successor = false;
    for (; view->judges && memory->missed_attempt && memory->missed_attempt < number;
         memory->missed_attempt++) {
        struct error ignored;
        struct source *missed =
            run_open(view->path, (struct attempt_choice){memory->missed_attempt}, &ignored);
        if (missed && (!view->launch || holds(missed, view->launch, -1))) {
            source_close(newest);
            view->has_successor = true;
            return missed;
        }
        source_close(missed);
    }
    memory->missed_attempt = 0;
    return newest;
}

static void forget_attempt(struct live_view *view)
{
    for (size_t i = 0; i < view->rank_count; i++)
        figures_free(&view->ranks[i]);
    free(view->ranks);
    tracker_free(&view->memory->judging.tracker);
    *view->memory = (struct view_memory){.missed_attempt = view->memory->missed_attempt};
    view->ranks = NULL;
    view->findings = NULL;
    view->rank_count = view->finding_count = 0;
    view->is_over = false;
}

static void update_ranks(struct live_view *view, struct source *source)
{
    size_t count = 0, old = 0;
    for (size_t i = 0; i < source->process_count; i++)
        count += source->processes[i].role == ROLE_RANK;
    struct live_rank *ranks = xcalloc(count, sizeof *ranks), *rank = ranks;
    view->world_size = (int64_t)count;
    view->is_unsure = false;
    for (const struct process *process = source->processes; rank < ranks + count; process++) {
        if (process->role != ROLE_RANK)
            continue;
        while (old < view->rank_count && view->ranks[old].rank < process->rank)
            figures_free(&view->ranks[old++]);
        if (old < view->rank_count && view->ranks[old].rank == process->rank)
            *rank = view->ranks[old++];
        figures_update(rank, source, process, &view->is_cut);
        for (const struct process *servant = process + 1;
             servant < source->processes + source->process_count && servant->rank == rank->rank;
             servant++)
            rank->lost_events = saturating_add(rank->lost_events, servant->lost_events);
        view->is_unsure |= !process->ended && figures_are_unsure(rank);
        rank->is_own = !view->launch || strcmp(process->facts.launch, view->launch) == 0;
        view->world_size = MAX(view->world_size, process->facts.world_size);
        rank++;
    }
    while (old < view->rank_count)
        figures_free(&view->ranks[old++]);
    free(view->ranks);
    view->ranks = ranks;
    view->rank_count = count;
}

static void describe_attempt(struct live_view *view, const struct source *source)
{
    struct view_memory *memory = view->memory;
    const struct process *first = source->processes;
    view->attempt = (int64_t)source->attempt + 1;
    view->span = *source_attempt(source);
    if (first->role != ROLE_LAUNCHER) {
        STRING_COPY(memory->launch, first->facts.launch);
        memory->restart = first->facts.restart;
    }
    snprintf(view->attempt_key, sizeof view->attempt_key, "%s.%" PRId64, first->facts.launch,
             first->facts.restart);
    if (memory->end_ns != view->span.end_ns)
        memory->grew_ns = clock_ns(CLOCK_MONOTONIC);
    memory->end_ns = view->span.end_ns;
    /* The clocks are not aligned yet. */
    view->span.begin_ns = first->begin_ns;
    view->span.end_ns = first->end_ns;
    for (const struct process *at = first; at < first + source->process_count; at++) {
        if (strcmp(at->host, first->host) == 0) {
            view->span.begin_ns = MIN(view->span.begin_ns, at->begin_ns);
            view->span.end_ns = MAX(view->span.end_ns, at->end_ns);
        }
    }
}

/* Killed with whatever would have recorded its end. */
static bool is_abandoned(const struct live_view *view, const struct source *source)
{
    if (clock_ns(CLOCK_MONOTONIC) - view->memory->grew_ns < GONE_AFTER_NS)
        return false;
    struct utsname self;
    uname(&self);
    bool any_elsewhere = false;
    for (const struct process *process = source->processes;
         process < source->processes + source->process_count; process++) {
        bool is_here = strcmp(process->host, self.nodename) == 0;
        if (!process->ended && is_here && identity_is_alive(process->id))
            return false;
        /* A rank that lives in another container keeps writing. A launcher writes nothing. */
        any_elsewhere |= !process->ended && (!is_here || process->role != ROLE_LAUNCHER);
    }
    for (size_t i = 0; any_elsewhere && i < view->rank_count; i++)
        if (!figures_have_stopped(&view->ranks[i], ABANDONED_AFTER_NS, BEYOND_SKEW_NS))
            return false;
    return view->rank_count ||
           (!any_elsewhere && view->span.end_ns < clock_ns(CLOCK_REALTIME) - ABANDONED_AFTER_NS);
}

static void judge_whole(struct live_view *view, struct judgement *judgement, struct source *source)
{
    struct overview overview;
    if (view->workers > 1 && !view->scrubber)
        source_help_summaries(source, (struct summary_help){view->workers});
    overview_make(&overview, source, &SELECT_EVERYTHING);
    view->span = attempt_as_launched(source, source->attempt);
    if (view->take_report)
        view->take_report(view, source, &overview);
    judgement->findings = overview.findings;
    judgement->kinds = ALL_KINDS;
    judgement->is_whole = true;
    overview.findings = (struct findings){0};
    overview_free(&overview);
}

static void judge(struct live_view *view, struct source *source, struct stint stint)
{
    struct judging *judging = &view->memory->judging;
    struct judgement judgement;
    judging_begin(&judgement, view, source);
    bool is_final = view->is_over && !view->has_successor;
    bool reads_all = is_final && (!view->most_bytes || run_bytes(source) <= view->most_bytes);
    if (reads_all) {
        judge_whole(view, &judgement, source);
    } else {
        judging_find_trouble(&judgement, source);
        view->earliest_ns = stint_next_ns(stint, view->duty * FIGURES_SHARE, view->earliest_ns);
        view->soonest_ns = stint_next_ns(stint, view->duty > 0 ? MAX(view->duty, URGENT_DUTY) : 0,
                                         view->soonest_ns);
        judging_read_recent(judging, &judgement, view, source);
    }
    if (view->is_cut) {
        judgement.kinds = 0;
        view->is_over = view->has_successor = false;
    }
    tracker_take(&judging->tracker, &judgement);
    view->findings = judging->tracker.items;
    view->finding_count = judging->tracker.told;
    view->is_in_doubt = tracker_is_in_doubt(&judging->tracker, KIND_BIT(FINDING_HANG) | DEATHS);
    if (is_final && !reads_all && view->take_report)
        view->take_report(view, source, NULL);
}

void live_look(struct live_view *view)
{
    struct stint stint = stint_begin();
    if (!view->memory)
        view->memory = xcalloc(1, sizeof *view->memory);
    for (size_t i = 0; i < view->finding_count; i++)
        view->findings[i].has_changed = false;
    struct source *source = open_attempt(view);
    view->has_begun = source;
    if (!source)
        return;
    if (is_another_attempt(view, source))
        forget_attempt(view);
    describe_attempt(view, source);
    const struct source *plain = source;
    if (view->scrubber)
        source = source_redact(source, view->path, view->scrubber);
    update_ranks(view, source);
    bool was_over = view->is_over;
    view->is_over = view->has_successor || view->is_ending ||
                    (!view->launch && (view->span.ended || is_abandoned(view, plain)));
    view->is_unsure &= !view->is_over;
    if (view->judges && !(was_over && view->is_over && !view->is_ending))
        judge(view, source, stint);
    else
        view->soonest_ns = view->earliest_ns = stint_next_ns(stint, view->duty, view->earliest_ns);
    view->memory->missed_attempt += view->has_successor;
    source_close(source);
}

void live_view_free(struct live_view *view)
{
    if (view->memory)
        forget_attempt(view);
    free(view->memory);
    view->memory = NULL;
    view->has_begun = view->has_successor = view->is_in_doubt = false;
    view->earliest_ns = view->soonest_ns = 0;
}
