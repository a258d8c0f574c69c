#include "analysis/ranks/aligned.h"

#include <stdlib.h>

#include "model/event_begin.h"

struct alignment {
    struct clocks clocks;
    struct table hosts; /* of the clocks, in their order */
    struct cursor *(*read)(struct source *, const struct process *, const struct selection *);
    void (*close)(struct source *);
};

struct aligned_cursor {
    struct cursor cursor, *inner;
    const struct clock_curve *ahead;
    struct selection wanted; /* on the node's own clock */
    int64_t last_ns;
};

const struct clock_curve *source_clock_ahead(const struct source *source, const char *host)
{
    const struct alignment *alignment = source->alignment;
    uint32_t node = alignment ? table_find(&alignment->hosts, text_of(host)) : TABLE_MISSING;
    return node && node != TABLE_MISSING ? &alignment->clocks.nodes[node].ahead : NULL;
}

static void to_reference(const struct clock_curve *ahead, int64_t *ns)
{
    *ns = clock_curve_correct(ahead, *ns);
}

static int64_t from_reference(const struct clock_curve *ahead, int64_t ns, int64_t margin_ns)
{
    return time_is_plausible(ns) ? ns + clock_curve_at(ahead, ns) + margin_ns : ns;
}

/* Its parts must still add up, though drift has changed its length. */
static void stretch_step(struct step *step, int64_t change_ns)
{
    size_t phase = 0, activity = 0;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        phase = step->phase_ns[i] > step->phase_ns[phase] ? i : phase;
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        activity = step->activity_ns[i] > step->activity_ns[activity] ? i : activity;
    step->phase_ns[phase] = MAX(step->phase_ns[phase] + change_ns, 0);
    step->activity_ns[activity] = MAX(step->activity_ns[activity] + change_ns, 0);
}

static bool next_aligned(struct cursor *cursor, struct event *event)
{
    struct aligned_cursor *aligned = (struct aligned_cursor *)cursor;
    if (!aligned->inner->next(aligned->inner, event))
        return false;
    int64_t *begin_ns = event_begin(event);
    if (begin_ns && !time_is_plausible(*begin_ns))
        begin_ns = NULL;
    int64_t length_ns = begin_ns ? event->time_ns - *begin_ns : 0;
    /* A definition has no time of its own. */
    if (event->kind == EVENT_FRAME)
        event->time_ns = aligned->last_ns;
    else
        to_reference(aligned->ahead, &event->time_ns);
    aligned->last_ns = event->time_ns;
    if (begin_ns) {
        to_reference(aligned->ahead, begin_ns);
        *begin_ns = MIN(*begin_ns, event->time_ns);
        if (event->kind == EVENT_STEP)
            stretch_step(&event->summary, event->time_ns - *begin_ns - length_ns);
    }
    return true;
}

static void close_aligned(struct cursor *cursor)
{
    struct aligned_cursor *aligned = (struct aligned_cursor *)cursor;
    aligned->inner->close(aligned->inner);
    free(aligned);
}

static struct cursor *read_aligned(struct source *source, const struct process *process,
                                   const struct selection *wanted)
{
    const struct alignment *alignment = source->alignment;
    const struct clock_curve *ahead = source_clock_ahead(source, process->host);
    if (!ahead)
        return alignment->read(source, process, wanted);
    struct aligned_cursor *aligned = xcalloc(1, sizeof *aligned);
    *aligned = (struct aligned_cursor){
        {next_aligned, close_aligned}, NULL, ahead, *wanted, process->begin_ns};
    aligned->wanted.from_ns = from_reference(ahead, wanted->from_ns, -NS_PER_US);
    aligned->wanted.to_ns = from_reference(ahead, wanted->to_ns, NS_PER_US);
    aligned->inner = alignment->read(source, process, &aligned->wanted);
    return &aligned->cursor;
}

static void close_source(struct source *source)
{
    struct alignment *alignment = source->alignment;
    alignment->close(source);
    clocks_free(&alignment->clocks);
    table_free(&alignment->hosts);
    free(alignment);
}

static void align_process(const struct clock_curve *ahead, struct process *process)
{
    struct ending *ending = &process->ending;
    int64_t *times[] = {&process->begin_ns,       &process->end_ns,      &process->snapshot_ns,
                        &process->stall.since_ns, &ending->gone_ns,      &ending->failed_ns,
                        &ending->lost_peer_ns,    &ending->signalled_ns, &ending->seen_ns};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (*times[i] && time_is_plausible(*times[i]))
            to_reference(ahead, times[i]);
}

void source_align(struct source *source)
{
    if (source->alignment)
        return;
    struct clocks clocks;
    clocks_estimate(&clocks, source);
    struct alignment *alignment = source->alignment = xcalloc(1, sizeof *alignment);
    *alignment = (struct alignment){clocks, .read = source->read, source->close};
    for (size_t i = 0; i < clocks.count; i++)
        table_add(&alignment->hosts, text_of(clocks.nodes[i].host));
    source->read = read_aligned;
    source->close = close_source;
    if (!clocks.count)
        return;
    struct attempt *attempt = &source->attempts[source->attempt];
    attempt->begin_ns = INT64_MAX;
    attempt->end_ns = 0;
    for (size_t i = 0; i < source->process_count + source->machine_count; i++) {
        bool is_machine = i >= source->process_count;
        struct process *process =
            is_machine ? &source->machines[i - source->process_count] : &source->processes[i];
        const struct clock_curve *ahead = source_clock_ahead(source, process->host);
        if (ahead)
            align_process(ahead, process);
        /* A launcher may be on a node of its own, whose clock nothing tells. */
        if (is_machine || !(ahead || strcmp(process->host, clocks.nodes->host) == 0))
            continue;
        attempt->begin_ns = MIN(attempt->begin_ns, process->begin_ns);
        attempt->end_ns = MAX(attempt->end_ns, process->end_ns);
    }
}

struct clocks source_clocks(const struct source *source)
{
    return source->alignment ? source->alignment->clocks : (struct clocks){0};
}
