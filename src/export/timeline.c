#include "export/timeline.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/gc_table.h"
#include "analysis/ranks/aligned.h"
#include "analysis/step_windows.h"
#include "base/units.h"
#include "export/call_slices.h"
#include "export/counters.h"
#include "export/flows.h"
#include "export/host_tracks.h"
#include "export/shape_texts.h"
#include "export/tracks.h"
#include "model/members.h"
#include "model/nesting.h"
#include "model/stacks.h"
#include "model/tasks.h"

/* Operators, runtime calls and collectives number their links apart. */
#define LAUNCH_LINKS (1ULL << 63)
#define CALL_LINKS (1ULL << 62)

struct timeline {
    const struct selection *selection;
    struct sink *sink;
    struct output *out;
    int64_t origin_ns;
    bool is_imported;
    struct tracks tracks;
    struct flows flows;
    struct step_windows windows;      /* of the latest rank */
    struct buffer text, where, stack; /* of the slice in the making */

    bool selects_by_windows; /* this process counts no steps of its own */
    struct nesting nesting;
    struct stacks stacks;
    struct thread_shares shares;
    struct call_slices calls;
    struct shown_span {
        int64_t begin_ns;
        uint64_t arrow;
    } * shown; /* by slot */
    size_t slot_capacity;
    struct shape_texts shapes;
};

static int64_t since_origin(const struct timeline *timeline, int64_t time_ns)
{
    return shown_time(timeline->origin_ns, time_ns);
}

static ALWAYS_INLINE bool is_selected(const struct timeline *timeline, int64_t step,
                                      int64_t begin_ns, int64_t end_ns)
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

static void add_where(struct timeline *timeline, struct slice *slice, uint32_t stack)
{
    stacks_where(&timeline->stacks, stack, &timeline->where);
    add_text(slice, "where", buffer_text(&timeline->where));
}

static void add_stack(struct timeline *timeline, struct slice *slice, uint32_t stack)
{
    for (struct frame frame; stacks_frame(&timeline->stacks, stack, &frame); stack = frame.caller) {
        if (timeline->stack.size)
            buffer_add_string(&timeline->stack, "\n");
        frame_describe(&frame, &timeline->stack);
    }
    add_text(slice, "stack", buffer_text(&timeline->stack));
}

static void emit(struct timeline *timeline, struct slice *slice)
{
    if (!slice->name.size)
        slice->name = text_of("(unnamed)");
    timeline->sink->slice(timeline->sink, slice);
    timeline->text.size = timeline->where.size = timeline->stack.size = 0;
}

static void begin_span(struct timeline *timeline, const struct event *event)
{
    uint32_t slot = event->span.slot;
    nesting_begin(&timeline->nesting, event->thread, slot);
    ARRAY_RESERVE(timeline->shown, timeline->slot_capacity, (size_t)slot + 1);
    timeline->shown[slot].begin_ns = tracks_begin_time(
        &timeline->tracks, event->thread, since_origin(timeline, event->span.begin_ns));
    /* A task may end before the call that launched it does. */
    bool launches = event->span.kind == SPAN_DEVICE_API && event->span.link &&
                    is_selected(timeline, event->step, event->time_ns, event->time_ns);
    timeline->shown[slot].arrow =
        launches ? flows_begin(&timeline->flows, event->span.link ^ LAUNCH_LINKS) : 0;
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
    if (span->shapes.size)
        add_text(slice, "inputs", shape_texts_get(&timeline->shapes, span->shapes));
    if (span->flags & (SPAN_STILL_OPEN | SPAN_END_LOST))
        add_text(slice, "state", text_of(span->flags & SPAN_END_LOST ? "end lost" : "still open"));
    if (span->stack != NO_STACK)
        add_where(timeline, slice, span->stack);
    if (span->stack != NO_STACK && span->kind != SPAN_PHASE)
        add_stack(timeline, slice, span->stack);
    if (span->flags & SPAN_HAS_GC_RESULT) {
        if (span->gc.generation < GC_GENERATIONS)
            add_number(slice, "generation", span->gc.generation);
        add_number(slice, "collected", span->gc.collected);
        add_number(slice, "uncollectable", span->gc.uncollectable);
    }
}

static void link_span(struct timeline *timeline, const struct span *span, struct slice *slice)
{
    slice->flow_out = timeline->shown[span->slot].arrow;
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
    /* Clearing all of its arguments would take longer than the rest of this. */
    struct slice slice;
    slice.instant = slice.starts_chain = false;
    slice.flow_in = slice.chain = slice.argument_count = 0;
    slice.begin_ns = timeline->shown[span->slot].begin_ns;
    slice.end_ns =
        tracks_end_time(&timeline->tracks, event->thread, since_origin(timeline, event->time_ns));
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

static void add_step_times(const struct step *step, struct slice *slice)
{
    static const char *const names[ACTIVITY_COUNT] = {
        [ACTIVITY_LOADER] = "loader_ns",
        [ACTIVITY_GC] = "gc_ns",
        [ACTIVITY_IO] = "io_ns",
        [ACTIVITY_COLLECTIVE_WAIT] = "collective_wait_ns",
        [ACTIVITY_DEVICE_WAIT] = "device_wait_ns",
    };
    if (step->flags & STEP_SCHEDULER_KNOWN) {
        add_number(slice, "on_cpu_ns", step->on_cpu_ns);
        add_number(slice, "waiting_for_cpu_ns", step->waiting_ns);
    }
    if (step->throttled_ns)
        add_number(slice, "throttled_ns", step->throttled_ns);
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        if (names[i] && step->activity_ns[i])
            add_number(slice, names[i], step->activity_ns[i]);
}

static void add_step(struct timeline *timeline, const struct event *event)
{
    const struct number_list *chosen = &timeline->selection->steps;
    step_windows_add(&timeline->windows, chosen, event);
    /* What lies outside an import's steps need be no start-up. */
    if (event->step == NO_STEP && timeline->is_imported)
        return;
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
    add_step_times(&event->summary, &slice);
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

static void add_system_call(struct timeline *timeline, const struct event *event)
{
    const struct system_call *call = &event->system_call;
    if (!is_selected(timeline, event->step, call->begin_ns, event->time_ns))
        return;
    struct slice slice = slice_until(timeline, call->begin_ns, event);
    tracks_place_late(&timeline->tracks, event, &slice);
    slice.name = call->name;
    slice.category = "system_call";
    add_number(&slice, "step", event->step);
    add_text(&slice, "file", call->file);
    add_number(&slice, "bytes", call->bytes);
    add_where(timeline, &slice, call->stack);
    emit(timeline, &slice);
}

static void add_sample(struct timeline *timeline, const struct event *event)
{
    const struct sample *sample = &event->sample;
    if (sample->kind != SAMPLE_CPU ||
        !is_selected(timeline, event->step, event->time_ns, event->time_ns))
        return;
    struct slice slice = slice_until(timeline, event->time_ns, event);
    slice.instant = true;
    slice.category = "sample";
    struct frame innermost;
    if (stacks_frame(&timeline->stacks, sample->stack, &innermost))
        slice.name = innermost.function;
    add_number(&slice, "step", event->step);
    add_number(&slice, "cpu_ns", sample->weight_ns);
    add_where(timeline, &slice, sample->stack);
    add_stack(timeline, &slice, sample->stack);
    tracks_place_sample(&timeline->tracks, event, &slice);
    emit(timeline, &slice);
}

static void add_rival(struct timeline *timeline, const struct event *event)
{
    const struct rival *rival = &event->rival;
    if (!is_selected(timeline, event->step, rival->begin_ns, event->time_ns))
        return;
    struct slice slice = slice_until(timeline, rival->begin_ns, event);
    slice.name = rival->name;
    slice.category = "rival";
    add_number(&slice, "step", event->step);
    add_number(&slice, "pid", rival->pid);
    add_number(&slice, "cpu_ns", rival->cpu_ns);
    tracks_place_rival(&timeline->tracks, &slice);
    emit(timeline, &slice);
}

static void add_task(struct timeline *timeline, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    if (task->time_is_doubtful ||
        !is_selected(timeline, task->issuing_step, task->begin_ns, event->time_ns))
        return;
    struct slice slice = slice_until(timeline, task->begin_ns, event);
    slice.name = task->name;
    slice.category = task_kind_name(task->kind);
    add_number(&slice, "step", task->issuing_step);
    add_text(&slice, "type", task->type);
    add_number(&slice, "bytes", task->bytes);
    slice.flow_in = flows_end(&timeline->flows, task->link ^ LAUNCH_LINKS);
    tracks_place_on_stream(&timeline->tracks, task->device, task->stream, &slice);
    emit(timeline, &slice);
}

static void describe_call(const struct collective *call, int64_t step, struct slice *slice)
{
    slice->name = call->operation;
    add_number(slice, "step", step);
    add_text(slice, "group", call->group);
    add_text(slice, "members", call->members);
    add_number(slice, "sequence", call->sequence);
    add_number(slice, "peer", call->peer);
    add_number(slice, "bytes", call->bytes);
}

static void add_issue_to_device(struct timeline *timeline, const struct event *event)
{
    if (!is_selected(timeline, collective_step(event), event->time_ns, event->time_ns))
        return;
    struct slice slice = {.instant = true, .category = "issue"};
    slice.begin_ns = slice.end_ns =
        tracks_begin_time(&timeline->tracks, event->thread, since_origin(timeline, event->time_ns));
    describe_call(&event->collective, collective_step(event), &slice);
    add_where(timeline, &slice, event->collective.stack);
    slice.flow_out = flows_begin(&timeline->flows, event->collective.call ^ CALL_LINKS);
    tracks_place_on_thread(&timeline->tracks, event, &slice);
    emit(timeline, &slice);
}

/* The member that none can finish without. */
static bool is_first_of(const struct collective *call, int64_t rank)
{
    struct members_walk walk = members_walk(call->members);
    int64_t first = call->peer;
    if (call->pattern == PATTERN_SEND || call->pattern == PATTERN_RECEIVE)
        return call->pattern == PATTERN_SEND;
    return (first >= 0 || members_next(&walk, &first)) && first == rank;
}

static void add_call(struct timeline *timeline, const struct process *process,
                     const struct whole_call *whole, int64_t end_ns)
{
    const struct collective *call = &whole->call;
    bool on_device = collective_is_on_device(call);
    int64_t begin_ns = on_device ? whole->started_ns : whole->issued_ns;
    if (begin_ns < 0 || call->time_is_doubtful ||
        !is_selected(timeline, whole->step, begin_ns, end_ns))
        return;
    struct slice slice = slice_until(timeline, begin_ns, &(struct event){.time_ns = end_ns});
    slice.category = "collective";
    describe_call(call, whole->step, &slice);
    add_number(&slice, "queued_ns", whole->started_ns - whole->issued_ns);
    add_text(&slice, "state",
             text_of(call->stage != COLLECTIVE_FINISHED ? "still open"
                     : call->failed                     ? "failed"
                                                        : ""));
    add_where(timeline, &slice, call->stack);
    /* Above the numbers of other arrows, and still exact as a double. */
    if (call->sequence >= 0)
        slice.chain = collective_key(call, process->rank) >> 12 | 1ULL << 52;
    slice.starts_chain = is_first_of(call, process->rank);
    if (on_device) {
        slice.flow_in = flows_end(&timeline->flows, call->call ^ CALL_LINKS);
        tracks_place_on_stream(&timeline->tracks, call->device, call->stream, &slice);
    } else {
        tracks_place_call(&timeline->tracks, &slice);
    }
    emit(timeline, &slice);
}

static void add_event(struct timeline *timeline, const struct process *process,
                      const struct event *event)
{
    struct whole_call whole;
    switch (event->kind) {
    case EVENT_DEVICE_TASK:
        add_task(timeline, event);
        break;
    case EVENT_COLLECTIVE:
        if (collective_is_on_device(&event->collective) &&
            event->collective.stage == COLLECTIVE_ISSUED)
            add_issue_to_device(timeline, event);
        if (call_slices_take(&timeline->calls, event, &whole))
            add_call(timeline, process, &whole, event->time_ns);
        break;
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
    case EVENT_FRAME:
        stacks_add(&timeline->stacks, &event->frame);
        break;
    case EVENT_SYSTEM_CALL:
        add_system_call(timeline, event);
        break;
    case EVENT_SAMPLE:
        add_sample(timeline, event);
        break;
    case EVENT_THREAD_TIME:
        if (is_selected(timeline, event->step, event->time_ns - event->thread_time.elapsed_ns,
                        event->time_ns))
            thread_shares_add(&timeline->shares, event);
        break;
    case EVENT_RIVAL:
        add_rival(timeline, event);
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
    int64_t last_ns = 0;
    for (struct event event; !timeline->out->write_errno && cursor->next(cursor, &event);) {
        last_ns = event.time_ns;
        add_event(timeline, process, &event);
        counters_take(counters, &event);
        output_drain(timeline->out);
    }
    cursor->close(cursor);
    for (struct whole_call whole; call_slices_take_open(&timeline->calls, &whole);)
        add_call(timeline, process, &whole, last_ns);
    counters_end(counters);
    thread_shares_end(&timeline->shares);
    host_tracks_add(&timeline->tracks, source, timeline->selection, timeline->out);
    tracks_end_process(&timeline->tracks);
    flows_forget(&timeline->flows);
    nesting_free(&timeline->nesting);
    stacks_free(&timeline->stacks);
}

void timeline_walk(struct source *source, const struct selection *selection, struct sink *sink,
                   struct output *out)
{
    source_align(source);
    struct timeline timeline = {
        .selection = selection,
        .is_imported = source->imported_from,
        .sink = sink,
        .out = out,
        .origin_ns = source_attempt(source)->begin_ns,
        .tracks.sink = sink,
        .shares = {&timeline.tracks, source_attempt(source)->begin_ns},
    };
    for (size_t i = 0; i < source->process_count && !out->write_errno; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_LAUNCHER && selection_has_rank(selection, process->rank))
            add_process(&timeline, source, process);
    }
    for (size_t i = 0; i < source->machine_count && !out->write_errno; i++) {
        if (!source_is_chosen(source, selection, &source->machines[i]))
            continue;
        tracks_begin_process(&timeline.tracks, &source->machines[i]);
        host_tracks_add(&timeline.tracks, source, selection, out);
        tracks_end_process(&timeline.tracks);
    }
    tracks_free(&timeline.tracks);
    buffer_free(&timeline.text);
    buffer_free(&timeline.where);
    buffer_free(&timeline.stack);
    free(timeline.shown);
    shape_texts_free(&timeline.shapes);
}
