#include "export/timeline.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"
#include "export/counters.h"
#include "export/flows.h"
#include "export/step_windows.h"
#include "export/tracks.h"
#include "model/nesting.h"
#include "model/shapes.h"

struct timeline {
    const struct selection *selection;
    struct sink *sink;
    struct output *out;
    int64_t origin_ns;
    struct tracks tracks;
    struct flows flows;
    struct step_windows windows; /* of the latest rank */
    struct buffer text;

    bool selects_by_windows; /* this process counts no steps of its own */
    struct nesting nesting;
    int64_t *shown_begin_ns; /* by slot */
    size_t slot_capacity;
};

static int64_t since_origin(const struct timeline *timeline, int64_t time_ns)
{
    return shown_time(timeline->origin_ns, time_ns);
}

static bool is_selected(const struct timeline *timeline, int64_t step, int64_t begin_ns,
                        int64_t end_ns)
{
    if (!selection_overlaps(timeline->selection, begin_ns, end_ns))
        return false;
    return timeline->selects_by_windows ? step_windows_overlap(&timeline->windows, begin_ns, end_ns)
                                        : selection_has_step(timeline->selection, step);
}

/* From `begin_ns` to the event, as recorded. */
static struct slice slice_until(const struct timeline *timeline, int64_t begin_ns,
                                const struct event *event)
{
    return (struct slice){.begin_ns = since_origin(timeline, begin_ns),
                          .end_ns = since_origin(timeline, MAX(begin_ns, event->time_ns))};
}

static void add_text(struct slice *slice, const char *name, struct text text)
{
    if (text.size)
        slice->arguments[slice->argument_count++] = (struct slice_argument){name, .text = text};
}

static void add_number(struct slice *slice, const char *name, int64_t number)
{
    if (number >= 0)
        slice->arguments[slice->argument_count++] = (struct slice_argument){name, .number = number};
}

static void emit(struct timeline *timeline, struct slice *slice)
{
    if (!slice->name.size)
        slice->name = text_of("(unnamed)");
    timeline->sink->slice(timeline->sink, slice);
    timeline->text.size = 0;
}

static void begin_span(struct timeline *timeline, const struct event *event)
{
    uint32_t slot = event->span.slot;
    nesting_begin(&timeline->nesting, event->thread, slot);
    ARRAY_RESERVE(timeline->shown_begin_ns, timeline->slot_capacity, (size_t)slot + 1);
    timeline->shown_begin_ns[slot] = tracks_begin_time(
        &timeline->tracks, event->thread, since_origin(timeline, event->span.begin_ns));
}

static void describe_span(struct timeline *timeline, const struct span *span, struct slice *slice)
{
    slice->category = span_kind_name(span->kind);
    slice->name = span->name;
    if (span->kind == SPAN_PHASE) {
        slice->name = text_of(phase_name(span->phase));
        add_text(slice, "of", span->name);
    }
    add_number(slice, "step", span->begin_step);
    shapes_describe(span->shapes, &timeline->text);
    add_text(slice, "inputs", buffer_text(&timeline->text));
    if (span->flags & (SPAN_STILL_OPEN | SPAN_END_LOST))
        add_text(slice, "state", text_of(span->flags & SPAN_END_LOST ? "end lost" : "still open"));
}

static void link_span(struct timeline *timeline, const struct span *span, struct slice *slice)
{
    /* A device call's link names device tasks, and may equal an operator's. */
    if (!span->link || span->kind == SPAN_DEVICE_API)
        return;
    if (span->kind == SPAN_BACKWARD_NODE)
        slice->flow_in = flows_end(&timeline->flows, span->link);
    else if (span->flags & SPAN_LINK_SOURCE)
        slice->flow_out = flows_begin(&timeline->flows, span->link);
}

static void end_span(struct timeline *timeline, const struct event *event)
{
    const struct span *span = &event->span;
    bool overlaps = nesting_end(&timeline->nesting, event->thread, span->slot).inner != NO_SLOT;
    if (!is_selected(timeline, span->begin_step, span->begin_ns, event->time_ns))
        return;
    struct slice slice = {
        .begin_ns = timeline->shown_begin_ns[span->slot],
        .end_ns = tracks_end_time(&timeline->tracks, event->thread,
                                  since_origin(timeline, event->time_ns)),
    };
    if (overlaps)
        tracks_place_beside_thread(&timeline->tracks, event, &slice);
    else
        tracks_place_on_thread(&timeline->tracks, event, &slice);
    describe_span(timeline, span, &slice);
    link_span(timeline, span, &slice);
    emit(timeline, &slice);
}

static void name_step(const struct event *event, struct buffer *out)
{
    if (event->step == NO_STEP)
        buffer_add_string(out, "start-up");
    else if (event->summary.count > 1)
        buffer_printf(out, "steps %" PRId64 "-%" PRId64, first_step_of(event), event->step);
    else
        buffer_printf(out, "step %" PRId64, event->step);
    if (event->summary.flags & STEP_UNFINISHED)
        buffer_add_string(out, " (unfinished)");
}

static void add_step(struct timeline *timeline, const struct event *event)
{
    const struct number_list *chosen = &timeline->selection->steps;
    step_windows_add(&timeline->windows, chosen, event);
    if ((chosen->count && !number_list_overlaps(chosen, first_step_of(event), event->step)) ||
        !selection_overlaps(timeline->selection, event->summary.begin_ns, event->time_ns))
        return;
    struct slice slice = slice_until(timeline, event->summary.begin_ns, event);
    name_step(event, &timeline->text);
    slice.name = buffer_text(&timeline->text);
    slice.category = "step";
    add_number(&slice, "step", event->step);
    if (event->summary.flags & STEP_LOST_EVENTS)
        add_text(&slice, "state", text_of("events lost"));
    tracks_place_step(&timeline->tracks, &slice);
    emit(timeline, &slice);
}

static void add_mark(struct timeline *timeline, const struct event *event)
{
    if (!is_selected(timeline, event->step, event->time_ns, event->time_ns))
        return;
    struct slice slice = {.instant = true, .name = event->mark.name, .category = "mark"};
    slice.begin_ns = slice.end_ns =
        tracks_begin_time(&timeline->tracks, event->thread, since_origin(timeline, event->time_ns));
    add_number(&slice, "step", event->step);
    tracks_place_on_thread(&timeline->tracks, event, &slice);
    emit(timeline, &slice);
}

static void add_gap(struct timeline *timeline, const struct event *event)
{
    const struct gap *gap = &event->gap;
    if (!is_selected(timeline, event->step, gap->begin_ns, event->time_ns))
        return;
    struct slice slice = slice_until(timeline, gap->begin_ns, event);
    buffer_printf(&timeline->text, "%s event%s lost", count_label(gap->count).text,
                  plural(gap->count));
    slice.name = buffer_text(&timeline->text);
    slice.category = "gap";
    add_number(&slice, "step", event->step);
    add_number(&slice, "lost", gap->count);
    tracks_place_beside_thread(&timeline->tracks, event, &slice);
    emit(timeline, &slice);
}

static void add_event(struct timeline *timeline, const struct process *process,
                      const struct event *event)
{
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
        begin_span(timeline, event);
        break;
    case EVENT_SPAN_END:
        end_span(timeline, event);
        break;
    case EVENT_STEP:
        if (process->role == ROLE_RANK)
            add_step(timeline, event);
        break;
    case EVENT_MARK:
        add_mark(timeline, event);
        break;
    case EVENT_GAP:
        add_gap(timeline, event);
        break;
    default:
        break;
    }
}

/* A counter may have last changed long before the selection, so only what follows is skipped. */
static void widen_to_the_start(struct selection *wanted)
{
    struct number_range all = {NO_STEP, NO_STEP};
    for (size_t i = 0; i < wanted->steps.count; i++)
        all.last = MAX(all.last, wanted->steps.ranges[i].last);
    wanted->steps.ranges[0] = all;
    wanted->steps.count = MIN(wanted->steps.count, 1);
    wanted->from_ns = INT64_MIN;
}

static void add_process(struct timeline *timeline, struct source *source,
                        const struct process *process)
{
    struct selection wanted = *timeline->selection;
    if (process->role == ROLE_RANK || process->rank < 0)
        timeline->windows = (struct step_windows){0};
    timeline->selects_by_windows = process->role != ROLE_RANK && wanted.steps.count;
    if (timeline->selects_by_windows && !step_windows_narrow(&timeline->windows, &wanted))
        return;
    widen_to_the_start(&wanted);

    tracks_begin_process(&timeline->tracks, process);
    struct counters *counters = counters_begin(
        &timeline->tracks, timeline->selection,
        timeline->selects_by_windows ? &timeline->windows : NULL, timeline->origin_ns);
    struct cursor *cursor = source->read(source, process, &wanted);
    for (struct event event; !timeline->out->write_errno && cursor->next(cursor, &event);) {
        add_event(timeline, process, &event);
        counters_take(counters, &event);
        output_drain(timeline->out);
    }
    cursor->close(cursor);
    counters_end(counters);
    tracks_end_process(&timeline->tracks);
    flows_forget(&timeline->flows);
    nesting_free(&timeline->nesting);
}

void timeline_walk(struct source *source, const struct selection *selection, struct sink *sink,
                   struct output *out)
{
    struct timeline timeline = {
        .selection = selection,
        .sink = sink,
        .out = out,
        .origin_ns = source_attempt(source)->begin_ns,
        .tracks.sink = sink,
    };
    for (size_t i = 0; i < source->process_count && !out->write_errno; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_LAUNCHER && selection_has_rank(selection, process->rank))
            add_process(&timeline, source, process);
    }
    tracks_free(&timeline.tracks);
    buffer_free(&timeline.text);
    free(timeline.shown_begin_ns);
}
