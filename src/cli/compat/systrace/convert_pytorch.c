#include <inttypes.h>
#include <stdio.h>

#include "cli/compat/systrace/converter.h"
#include "model/stacks.h"

struct timeline {
    struct chart *chart;
    int64_t rank;
    const char *job;
    uint32_t other_thread; /* of the call, unless that is the main one */
};

/* Leaves "stack_frames" open. */
static struct json *begin_call(const struct timeline *timeline, const struct systrace_entry *call,
                               int64_t stage_id)
{
    struct json *json = chart_begin(timeline->chart, "X", call->function.name, "pytorch");
    char track[32];
    snprintf(track, sizeof track, "%" PRId64 ":gc", timeline->rank);
    json_integer(json, "pid", timeline->rank);
    if (!call->function.is_gc && timeline->other_thread)
        snprintf(track, sizeof track, "%" PRId64 ":%u", timeline->rank, timeline->other_thread);
    if (call->function.is_gc || timeline->other_thread)
        json_string(json, "tid", track);
    else
        json_integer(json, "tid", timeline->rank);
    chart_set_times(timeline->chart, call->begin_ns, call->end_ns);
    json_optional(json, "stage_id", stage_id);
    json_text(json, "comm", text_of(timeline->job));
    json_integer(json, "gc_collected", call->function.collected);
    json_integer(json, "gc_uncollectable", call->function.uncollectable);
    json_begin_array(json, "stack_frames");
    return json;
}

static void write_entry(void *context, const struct systrace_entry *entry)
{
    const struct timeline *timeline = context;
    struct json *json = begin_call(timeline, entry, entry->function.earlier_calls);
    for (size_t i = 0; i < entry->frame_count; i++)
        json_text(json, NULL, entry->frames[i].name);
    json_end_array(json);
    chart_end(timeline->chart);
}

static int from_files(struct conversion *conversion, struct error *err)
{
    for (size_t i = 0; i < conversion->files.count; i++) {
        const struct systrace_file *file = &conversion->files.items[i];
        struct systrace_origin origin;
        struct timeline timeline = {&conversion->chart, file->rank, origin.job};
        if (systrace_entries_read(file->path, file->kind, NULL, NULL, &origin, conversion->notes,
                                  err) < 0 ||
            systrace_entries_read(file->path, file->kind, write_entry, &timeline, NULL,
                                  conversion->notes, err) < 0)
            return -1;
    }
    return 0;
}

/* Both ways into PyTorch's backward pass are told by the frames next to the engine. */
static const char *backward_line(const struct stacks *stacks, uint32_t stack)
{
    struct frame frame;
    for (int depth = 0; depth < 2 && stacks_frame(stacks, stack, &frame); depth++) {
        if (text_equal(frame.function, text_of("grad")))
            return "torch@autograd@grad";
        stack = frame.caller;
    }
    return "torch@autograd@backward";
}

/* Scripts look for the lines of sysTrace's stock list, where it has one for the same call. */
static const char *name_phase(const struct span *span, const struct stacks *stacks)
{
    if (span->phase == PHASE_LOADER)
        return text_equal(span->name, text_of("DataLoader")) ? LOADER_LINE : "dataloader";
    return span->phase == PHASE_BACKWARD && text_equal(span->name, text_of("autograd"))
               ? backward_line(stacks, span->stack)
               : phase_name(span->phase);
}

/* A function as in PyFuncList: module@Class@method. */
static void name_span(const struct span *span, const struct stacks *stacks, struct buffer *name)
{
    name->size = 0;
    if (span->kind != SPAN_FUNCTION)
        return buffer_add_string(name, span->kind == SPAN_GC ? "GC" : name_phase(span, stacks));
    bool in_module = true;
    for (const char *at = span->name.data; at < span->name.data + span->name.size; at++) {
        in_module &= *at != ':';
        buffer_add(name, !in_module && (*at == ':' || *at == '.') ? "@" : at, 1);
    }
}

static void write_span(const struct timeline *timeline, const struct event *event,
                       const struct stacks *stacks, struct buffer *text)
{
    const struct span *span = &event->span;
    bool has_result = span->flags & SPAN_HAS_GC_RESULT;
    name_span(span, stacks, text);
    struct systrace_entry call = {
        span->begin_ns, event->time_ns,
        .function = {buffer_text(text), .is_gc = span->kind == SPAN_GC,
                     .collected = has_result ? span->gc.collected : 0,
                     .uncollectable = has_result ? span->gc.uncollectable : 0}};
    struct json *json = begin_call(timeline, &call, span->begin_step);
    struct frame frame;
    for (uint32_t stack = span->stack; stacks_frame(stacks, stack, &frame); stack = frame.caller) {
        text->size = 0;
        buffer_printf(text, "%.*s@%.*s:%u", (int)frame.function.size, frame.function.data,
                      (int)frame.file.size, frame.file.data, frame.line);
        json_text(json, NULL, buffer_text(text));
    }
    json_end_array(json);
    chart_end(timeline->chart);
}

static void write_rank(struct conversion *conversion, const struct process *process,
                       struct cursor *cursor)
{
    struct timeline timeline = {&conversion->chart, process->rank,
                                *process->facts.job ? process->facts.job : "NONE"};
    uint32_t main_thread = conversion->source->imported_from ? 0 : (uint32_t)process->id.pid;
    struct stacks stacks = {0};
    struct buffer text = {0};
    for (struct event event; !process->has_no_clock && cursor->next(cursor, &event);) {
        const struct span *span = &event.span;
        if (event.kind == EVENT_FRAME)
            stacks_add(&stacks, &event.frame);
        if (event.kind != EVENT_SPAN_END ||
            (span->kind != SPAN_PHASE && span->kind != SPAN_FUNCTION && span->kind != SPAN_GC) ||
            !selection_has_step(conversion->selection, span->begin_step))
            continue;
        main_thread = main_thread ?: event.thread;
        timeline.other_thread = event.thread == main_thread ? 0 : event.thread;
        write_span(&timeline, &event, &stacks, &text);
    }
    stacks_free(&stacks);
    buffer_free(&text);
}

const struct converter pytorch_converter = {
    "convert_pytorch_to_timeline",
    "Write every rank's phases, Python functions and garbage collections as a timeline",
    "\"displayTimeUnit\":\"ns\",\"metadata\":{\"format\":\"Pytorch Profiler\"}",
    "The run has no phases, timed functions or garbage collections.",
    SYSTRACE_TIMELINE,
    .from_files = from_files,
    .from_rank = write_rank,
};
