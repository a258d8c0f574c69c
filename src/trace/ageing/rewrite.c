#include "trace/ageing/rewrite.h"

#include <stdlib.h>

#include "model/stacks.h"
#include "model/tasks.h"
#include "trace/ageing/plan.h"
#include "trace/ageing/sums.h"
#include "trace/writer.h"

/* A whole step keeps this many events over the stride, so even an endless one shrinks. */
#define EVENTS_OVER_STRIDE (64 << 20)
/* Without steps, slices of time are sampled. */
#define SLICE_NS NS_PER_SECOND

struct rewrite {
    const struct process *process;
    struct trace_writer *writer;
    struct plan plan;
    struct sums sums;
    struct stacks stacks;
    bool defined[MAX_STACKS], kept_spans[MAX_OPEN_SPANS];
    uint32_t chain[MAX_STACKS];
    int64_t time_ns;

    int64_t part, events_left; /* the step or slice that the events are in */
    bool has_part, is_whole;
};

static void define(struct rewrite *rewrite, uint32_t stack)
{
    size_t count = 0;
    struct frame frame;
    for (; !rewrite->defined[stack] && stacks_frame(&rewrite->stacks, stack, &frame);
         stack = frame.caller) {
        rewrite->defined[stack] = true;
        rewrite->chain[count++] = stack;
    }
    while (count--)
        if (stacks_frame(&rewrite->stacks, rewrite->chain[count], &frame))
            trace_writer_define(rewrite->writer, &frame);
}

static void write_event(void *context, const struct event *event)
{
    struct rewrite *rewrite = context;
    struct event copy = *event;
    /* What was held back may come after a span's end that was not. */
    if (copy.kind == EVENT_COUNTER || copy.kind == EVENT_GAP)
        copy.time_ns = MAX(copy.time_ns, rewrite->time_ns);
    rewrite->time_ns = copy.time_ns;
    if (copy.kind == EVENT_SPAN_BEGIN)
        rewrite->kept_spans[copy.span.slot] = true;
    define(rewrite, event_stack(&copy));
    trace_writer_add(rewrite->writer, &copy);
}

static bool is_detail(const struct event *event)
{
    if (event->kind == EVENT_SPAN_BEGIN)
        return event->span.kind <= SPAN_BACKWARD_NODE || event->span.kind == SPAN_DEVICE_API;
    return event->kind == EVENT_ALLOCATE || event->kind == EVENT_FREE ||
           event->kind == EVENT_ACCESS || event->kind == EVENT_DEVICE_TASK ||
           event->kind == EVENT_DEVICE_CALL;
}

/* What the explanation of a hang, a crash or a failed allocation rests on. */
static bool is_evidence(const struct rewrite *rewrite, const struct event *event)
{
    if (event->kind == EVENT_OUT_OF_MEMORY)
        return event->time_ns == rewrite->plan.failure_ns;
    if (event->kind == EVENT_SPAN_BEGIN) {
        const uint64_t *begin_ns = map_find(&rewrite->plan.open_spans, event->span.slot);
        return begin_ns && (int64_t)*begin_ns == event->time_ns;
    }
    return event->time_ns == rewrite->process->snapshot_ns &&
           (event->kind == EVENT_LAST_CALL ||
            (event->kind == EVENT_SAMPLE && event->sample.kind == SAMPLE_STALL));
}

/*
 * A device tells of a step's calls during later steps. And its step begins where the calls of the
 * one before have finished.
 */
static bool times_whole_step(const struct rewrite *rewrite, const struct event *event)
{
    if (event->kind != EVENT_COLLECTIVE || !collective_is_on_device(&event->collective))
        return false;
    int64_t step = event->collective.issuing_step;
    return step != NO_STEP &&
           (plan_keeps_whole(&rewrite->plan, step) || plan_keeps_whole(&rewrite->plan, step + 1));
}

static void enter_part(struct rewrite *rewrite, const struct event *event)
{
    int64_t part = event->step == NO_STEP ? -2 - event->time_ns / SLICE_NS : event->step;
    if (rewrite->has_part && part == rewrite->part)
        return;
    rewrite->has_part = true;
    rewrite->part = part;
    rewrite->events_left = EVENTS_OVER_STRIDE / rewrite->plan.stride;
    rewrite->is_whole = event->step == NO_STEP ? plan_samples(part, rewrite->plan.stride)
                                               : plan_keeps_whole(&rewrite->plan, part);
    if (rewrite->is_whole)
        sums_write(&rewrite->sums);
}

static void take_step(struct rewrite *rewrite, struct event *event)
{
    struct step *step = &event->summary;
    if (!rewrite->is_whole && event->step != NO_STEP)
        return sums_add_step(&rewrite->sums, event);
    bool is_sample = step->count == 1 && plan_samples(event->step, rewrite->plan.stride);
    step->stands_for = is_sample ? (uint32_t)rewrite->plan.stride : 0;
    step->flags |= rewrite->events_left < 0 ? STEP_LOST_EVENTS : 0;
    sums_write(&rewrite->sums);
    sums_write_memory(&rewrite->sums, event);
    write_event(rewrite, event);
}

static void thin_out(struct rewrite *rewrite, struct event *event)
{
    bool is_memory = event->kind == EVENT_SITE || event->kind == EVENT_POOL;
    enter_part(rewrite, event);
    bool is_wanted = rewrite->is_whole || times_whole_step(rewrite, event);
    if (event->kind == EVENT_STEP) {
        take_step(rewrite, event);
    } else if (!is_memory &&
               (is_evidence(rewrite, event) || (is_wanted && --rewrite->events_left >= 0))) {
        if (event->kind == EVENT_OUT_OF_MEMORY) {
            sums_write(&rewrite->sums);
            sums_write_memory(&rewrite->sums, event);
        }
        write_event(rewrite, event);
    } else if (is_memory || event->kind == EVENT_COUNTER || event->kind == EVENT_GAP) {
        sums_take(&rewrite->sums, event);
    }
}

static void take(struct rewrite *rewrite, struct event *event)
{
    if (event->kind == EVENT_STEP)
        age_take_detail(&event->summary);
    if (event->kind == EVENT_SPAN_END) {
        if (rewrite->kept_spans[event->span.slot] && !(event->span.flags & SPAN_STILL_OPEN))
            write_event(rewrite, event);
        rewrite->kept_spans[event->span.slot] = false;
    } else if (rewrite->plan.stride > 1) {
        thin_out(rewrite, event);
    } else {
        write_event(rewrite, event);
    }
}

static void copy_events(struct rewrite *rewrite, struct cursor *cursor)
{
    struct event last = {.thread_name = text_of("")};
    bool started = false;
    for (struct event event;
         !trace_writer_failure(rewrite->writer) && cursor->next(cursor, &event);) {
        if (event.kind == EVENT_FRAME) {
            stacks_add(&rewrite->stacks, &event.frame);
            continue;
        }
        started |= !trace_reader_made_up(cursor);
        last.time_ns = event.time_ns;
        last.step = event.step;
        if (is_detail(&event))
            continue;
        if (started || event.kind != EVENT_SPAN_BEGIN) {
            take(rewrite, &event);
        } else {
            rewrite->kept_spans[event.span.slot] = true;
            trace_writer_carry(rewrite->writer, &event);
        }
    }
    sums_write(&rewrite->sums);
    sums_write_memory(&rewrite->sums, &last);
}

/* False if a file cannot be opened, or is from a newer steptrace. */
static bool find_extent(struct segment_list files, const struct process *process, struct age *age)
{
    bool is_readable = true;
    for (size_t i = 0; i < files.count && is_readable; i++) {
        struct block_file file;
        struct error ignored;
        is_readable = block_file_open(&file, files.paths[i], &ignored) == 0;
        age->last_segment = MAX(age->last_segment, trace_segment_of(files.paths[i]));
        for (struct block_header header; block_file_next(&file, &header);) {
            int64_t covered = age_of_block(&file, &header).last_segment;
            age->last_segment = MAX(age->last_segment, covered);
            if (header.kind != BLOCK_EVENTS && header.kind != BLOCK_AGE)
                continue;
            age->last_ns = MAX(age->last_ns, header.last_ns);
            if (header.numbering >= process->numbering)
                age->last_step = MAX(age->last_step, header.last_step);
        }
        is_readable &= !file.newer_version;
        block_file_close(&file);
    }
    return is_readable;
}

enum rewrite_result rewrite_files(const struct node_directory *node, struct segment_list files,
                                  struct process *process, int64_t stride)
{
    const struct selection everything = SELECT_EVERYTHING;
    struct age age = {stride, .last_step = NO_STEP};
    if (!find_extent(files, process, &age))
        return REWRITE_FAILED;
    struct rewrite *rewrite = xcalloc(1, sizeof *rewrite);
    struct notes notes = {0};
    rewrite->process = process;
    rewrite->sums = (struct sums){write_event, rewrite};
    if (stride > 1) {
        struct cursor *cursor = trace_reader_open(files, process, &everything, &notes);
        plan_make(&rewrite->plan, cursor, process, stride);
        cursor->close(cursor);
    }
    rewrite->writer = trace_writer_open_aged(node, process, &age);
    struct cursor *cursor = trace_reader_open(files, process, &everything, &notes);
    copy_events(rewrite, cursor);
    cursor->close(cursor);
    trace_writer_flush(rewrite->writer);

    const struct error *failure = trace_writer_failure(rewrite->writer);
    enum rewrite_result result = trace_writer_sync(rewrite->writer) ? REWRITTEN : REWRITE_FAILED;
    if (failure && strcmp(failure->message, TRACE_NO_ROOM_TO_AGE) == 0)
        result = REWRITE_HAS_NO_ROOM;
    trace_writer_close(rewrite->writer);
    plan_free(&rewrite->plan);
    sums_free(&rewrite->sums);
    stacks_free(&rewrite->stacks);
    notes_free(&notes);
    free(rewrite);
    return result;
}
