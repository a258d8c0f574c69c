#include "collector/stream.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "collector/span_matcher.h"
#include "collector/step_fold.h"
#include "collector/stream_memory.h"
#include "trace/writer.h"

#define TIME_SLICE_NS NS_PER_SECOND

struct stream {
    struct process process;
    struct ring_drain drain;
    struct trace_writer *writer;
    const struct timebase *timebase; /* during a drain */
    struct span_matcher spans;
    struct step_fold fold;
    struct stream_memory memory;
    struct event event; /* holds the current time, thread and step */
    bool detail_wanted, saw_boundary, lost_in_step;
    uint64_t lost_at_boundary, lost_in_gaps, lost_in_ring, corrupt_chunks;
};

struct stream *stream_open(const char *run_directory, const struct process *process,
                           struct ring *ring, struct error *err)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->process = *process;
    stream->drain.ring = ring;
    stream->event.time_ns = process->begin_ns;
    stream->event.step = NO_STEP;
    if (process->facts.role != ROLE_LOADER_WORKER) {
        stream->event.step = process->facts.first_step;
        stream->process.step_source = STEPS_BY_TIME;
        stream->process.provisional = true;
    }
    step_fold_init(&stream->fold, process->begin_ns);
    stream->writer = trace_writer_open(run_directory, &stream->process, err);
    if (!stream->writer) {
        ring_destroy(ring);
        free(stream);
        return NULL;
    }
    stream->memory = (struct stream_memory){&stream->process, ring, stream->writer, &stream->event};
    memory_sampler_init(&stream->memory.sampler, process->id.pid);
    return stream;
}

struct process_id stream_process_id(const struct stream *stream)
{
    return stream->process.id;
}

static void emit(struct stream *stream, enum event_kind kind)
{
    stream->event.kind = kind;
    trace_writer_add(stream->writer, &stream->event);
}

static bool is_in_detail(const struct stream *stream)
{
    const struct process_facts *facts = &stream->process.facts;
    return stream->saw_boundary ? stream->detail_wanted && facts->can_record_operators
                                : facts->detailed_from_start;
}

static void end_step(struct stream *stream, int64_t next, uint32_t flags, bool afresh)
{
    stream_memory_end_step(&stream->memory, afresh ? FOLD_ALL_STEPS : FOLD_THIS_STEP);
    if (is_in_detail(stream))
        flags |= STEP_DETAILED;
    if (stream->lost_in_step)
        flags |= STEP_LOST_EVENTS;
    stream->lost_in_step = false;
    struct event *event = &stream->event;
    event->summary = step_fold_close(&stream->fold, event->time_ns, flags, afresh);
    event->summary.next = next;
    event->summary.source = stream->process.step_source;
    emit(stream, EVENT_STEP);
    event->step = next;
}

/* Times never run backwards, though a record that was committed late may then move a little. */
static void advance_time(struct stream *stream, int64_t ns)
{
    while (UNLIKELY(stream->process.step_source == STEPS_BY_TIME) &&
           ns >= stream->fold.step.begin_ns + TIME_SLICE_NS) {
        stream->event.time_ns = stream->fold.step.begin_ns + TIME_SLICE_NS;
        end_step(stream, stream->event.step + 1, 0, false);
    }
    stream->event.time_ns = MAX(stream->event.time_ns, ns);
}

static void count_unusable(struct stream *stream)
{
    stream->process.lost_events++;
    stream->lost_in_step = true;
}

static void take_step(struct stream *stream, const struct drained *record)
{
    struct record_step step;
    if (record->head.size < sizeof step)
        return count_unusable(stream);
    memcpy(&step, record->data, sizeof step);
    if (!step_is_plausible(step.ended) || !step_is_plausible(step.next) ||
        record->head.value <= STEPS_BY_TIME || record->head.value >= STEP_SOURCE_COUNT)
        return count_unusable(stream);
    bool afresh = record->head.small & BOUNDARY_RESTARTS;
    stream->process.step_source = record->head.value;
    stream->process.provisional = (record->head.small & BOUNDARY_PROVISIONAL) != 0;
    stream->lost_in_step |= step.lost_events != stream->lost_at_boundary;
    stream->lost_at_boundary = step.lost_events;
    if (afresh)
        trace_writer_restart_steps(stream->writer, step.ended);
    stream->event.step = step.ended;
    end_step(stream, step.next, 0, afresh);
    stream->saw_boundary = true;
    stream->detail_wanted = record->head.small & BOUNDARY_NEXT_DETAILED;
}

static bool read_texts(const struct drained *record, uint64_t *id, struct text *name,
                       struct text *shapes)
{
    const char *text = (const char *)record->data + sizeof(struct record_span);
    *name = (struct text){text, record->head.value & 0xffff};
    *shapes = (struct text){text + name->size, record->head.value >> 16};
    if (name->size > RECORD_MAX_NAME || shapes->size > RECORD_MAX_SHAPES ||
        sizeof(struct record_span) + name->size + shapes->size > record->head.size)
        return false;
    memcpy(id, record->data + sizeof(struct record), sizeof *id);
    return true;
}

static void end_span(struct stream *stream, uint32_t slot, uint32_t flags)
{
    if (slot == NO_SLOT)
        return;
    stream->event.span = (struct span){.slot = slot, .flags = flags};
    emit(stream, EVENT_SPAN_END);
    if (stream->spans.spans[slot].kind == SPAN_PHASE)
        step_fold_phase(&stream->fold, &stream->event);
    span_matcher_end(&stream->spans, slot);
}

/* After a loss, the ends that come can no longer be told from those of lost begins. */
static void abandon_operators(struct stream *stream)
{
    for (uint32_t slot;
         (slot = span_matcher_find_operator(&stream->spans, stream->event.thread, 0)) != NO_SLOT;)
        end_span(stream, slot, SPAN_END_LOST);
}

static void begin_span(struct stream *stream, struct span span, uint64_t id)
{
    stream->event.span = span;
    stream->event.span.slot = span_matcher_begin(&stream->spans, &stream->event, id);
    if (stream->event.span.slot == NO_SLOT) {
        count_unusable(stream);
        abandon_operators(stream);
        return;
    }
    emit(stream, EVENT_SPAN_BEGIN);
    if (span.kind == SPAN_PHASE)
        step_fold_phase(&stream->fold, &stream->event);
}

static void take_named(struct stream *stream, const struct drained *record)
{
    struct span span = {.kind = record->head.small & 0xf, .phase = record->head.small >> 4};
    uint64_t id;
    if (!read_texts(record, &id, &span.name, &span.shapes) || span.kind >= SPAN_KIND_COUNT ||
        span.phase >= PHASE_COUNT)
        return count_unusable(stream);
    if (record->head.type == RECORD_OPERATOR_BEGIN) {
        span.link = id;
        begin_span(stream, span, 0);
    } else if (record->head.type == RECORD_SPAN_BEGIN) {
        begin_span(stream, span, id);
    } else if (record->head.type == RECORD_SPAN_END) {
        end_span(stream, span_matcher_find(&stream->spans, id), 0);
    } else {
        stream->event.mark.name = span.name;
        emit(stream, EVENT_MARK);
    }
}

static void take_gap(struct stream *stream, const struct drained *record)
{
    struct record_gap gap;
    if (record->head.size < sizeof gap || record->head.small >= PRIORITY_COUNT)
        return count_unusable(stream);
    memcpy(&gap, record->data, sizeof gap);
    abandon_operators(stream);
    if (record->head.small == PRIORITY_VITAL)
        for (uint32_t slot = (uint32_t)stream->spans.span_count; slot-- > 0;)
            if (stream->spans.spans[slot].open &&
                stream->spans.spans[slot].thread == record->thread)
                end_span(stream, slot, SPAN_END_LOST);
    int64_t begin_ns = timebase_ns(stream->timebase, gap.begin_ticks);
    stream->event.gap = (struct gap){MIN(begin_ns, stream->event.time_ns),
                                     (int64_t)MIN(gap.count, INT32_MAX), record->head.small};
    stream->lost_in_gaps += gap.count;
    emit(stream, EVENT_GAP);
}

static void take_record(struct stream *stream, const struct drained *record)
{
    stream->event.thread = record->thread;
    stream->event.thread_name = record->thread_name;
    advance_time(stream, timebase_ns(stream->timebase, record->head.ticks));
    switch (record->head.type) {
    case RECORD_OPERATOR_END:
        end_span(stream,
                 span_matcher_find_operator(&stream->spans, record->thread, record->head.value),
                 record->head.small & SPAN_LINK_SOURCE);
        break;
    case RECORD_OPERATOR_BEGIN:
    case RECORD_SPAN_BEGIN:
    case RECORD_SPAN_END:
    case RECORD_MARK:
        take_named(stream, record);
        break;
    case RECORD_STEP:
        take_step(stream, record);
        break;
    case RECORD_DETAIL_END:
        stream->detail_wanted = false;
        break;
    case RECORD_GAP:
        take_gap(stream, record);
        break;
    case RECORD_ALLOCATE:
    case RECORD_FREE:
    case RECORD_OUT_OF_MEMORY:
    case RECORD_WEIGHTS:
        if (!stream_memory_take(&stream->memory, record,
                                step_fold_phase_of(&stream->fold, record->thread),
                                is_in_detail(stream)))
            count_unusable(stream);
        break;
    default:
        count_unusable(stream);
    }
}

static void take_counts(struct stream *stream)
{
    uint64_t lost = stream->drain.ring->lost_events;
    if (lost > stream->lost_in_ring && lost - stream->lost_in_ring < INT32_MAX) {
        stream->process.lost_events += (int64_t)(lost - stream->lost_in_ring);
        stream->lost_in_ring = lost;
    }
    if (stream->drain.corrupt_chunks)
        process_facts_note(&stream->process.facts, "Something in the job wrote over steptrace's "
                                                   "buffers, and events were lost uncounted.");
}

/* A spawned worker makes tensors before it is known to be one. */
static void notice_role(struct stream *stream)
{
    if (stream->process.facts.role != ROLE_LOADER_WORKER || stream->event.step == NO_STEP)
        return;
    stream->event.step = NO_STEP;
    stream->process.step_source = STEPS_UNKNOWN;
    stream->process.provisional = false;
    trace_writer_restart_steps(stream->writer, NO_STEP);
}

size_t stream_drain(struct stream *stream, const struct timebase *timebase)
{
    stream->timebase = timebase;
    ring_drain_start(&stream->drain, timebase->now.ticks);
    if (ring_drain_facts(&stream->drain, &stream->process.facts))
        notice_role(stream);
    size_t size = 0;
    for (struct drained record; ring_drain_next(&stream->drain, &record); size += record.head.size)
        take_record(stream, &record);
    ring_drain_finish(&stream->drain);
    take_counts(stream);
    /* This must not overtake a record that is stamped and not yet committed. */
    advance_time(stream, timebase->now.ns - 100 * NS_PER_MS);
    stream_memory_sample(&stream->memory, timebase->now.ns, size ? SAMPLE_ACTIVE : SAMPLE_IF_STALE);
    stream->process.end_ns = timebase->now.ns;
    return size;
}

void stream_flush(struct stream *stream, struct error *failure)
{
    trace_writer_flush(stream->writer);
    if (trace_writer_failure(stream->writer))
        *failure = *trace_writer_failure(stream->writer);
}

static void record_end(struct stream *stream)
{
    int64_t last_ns = stream->event.time_ns;
    advance_time(stream, stream->process.end_ns);
    if (stream->lost_in_ring > stream->lost_in_gaps) {
        stream->event.gap = (struct gap){
            last_ns, (int64_t)(stream->lost_in_ring - stream->lost_in_gaps), PRIORITY_VITAL};
        emit(stream, EVENT_GAP);
    }
    stream->lost_in_step |= stream->lost_in_ring != stream->lost_at_boundary;
    if (stream->event.step != NO_STEP)
        end_step(stream, NO_STEP,
                 stream->process.step_source == STEPS_BY_TIME ? 0 : STEP_UNFINISHED, false);
    else
        stream_memory_end_step(&stream->memory, FOLD_ALL_STEPS);
    if (!stream->process.facts.exited && memory_sampler_saw_kill(&stream->memory.sampler))
        stream->process.killed_at_bytes = MAX(stream->memory.sampler.values[MEMORY_RSS], 1);
    stream->process.ended = true;
    stream->process.provisional = false;
}

void stream_close(struct stream *stream, const struct timebase *timebase, bool ended,
                  struct error *failure)
{
    stream_drain(stream, timebase);
    if (ended)
        record_end(stream);
    stream_flush(stream, failure);
    trace_writer_close(stream->writer);
    span_matcher_free(&stream->spans);
    stream_memory_free(&stream->memory);
    ring_destroy(stream->drain.ring);
    free(stream);
}
