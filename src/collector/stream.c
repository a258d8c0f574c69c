#include "collector/stream.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "collector/control.h"
#include "collector/cpu_sampler.h"
#include "collector/endings.h"
#include "collector/glances.h"
#include "collector/host_counters.h"
#include "collector/python_reader.h"
#include "collector/scheduler.h"
#include "collector/span_matcher.h"
#include "collector/stalls.h"
#include "collector/step_fold.h"
#include "collector/stream_collectives.h"
#include "collector/stream_memory.h"
#include "trace/writer.h"

#define TIME_SLICE_NS NS_PER_SECOND

struct stream {
    struct watched watched;
    struct observer *observers[8];
    struct ring_drain drain;
    const struct timebase *timebase; /* during a drain */
    struct span_matcher spans;
    struct step_fold fold;
    struct stream_memory memory;
    struct stream_collectives collectives;
    struct scheduler scheduler;
    struct stalls stalls;
    struct endings endings;
    int64_t settled_ns;
    bool detail_wanted, saw_boundary, lost_in_step;
    uint64_t lost_at_boundary, lost_in_gaps, lost_in_ring, corrupt_chunks;
};

struct stream *stream_open(const char *run_directory, const struct process *process,
                           struct ring *ring, int memory_fd, struct error *err)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->watched.process = *process;
    stream->drain.ring = stream->watched.ring = ring;
    stream->watched.memory_fd = memory_fd;
    stream->watched.now.time_ns = process->begin_ns;
    stream->watched.now.step = NO_STEP;
    if (process->facts.role != ROLE_LOADER_WORKER) {
        stream->watched.now.step = process->facts.first_step;
        stream->watched.process.step_source = STEPS_BY_TIME;
        stream->watched.process.provisional = true;
    }
    step_fold_init(&stream->fold, (uint32_t)process->id.pid, process->begin_ns);
    stream->watched.writer = trace_writer_open(run_directory, &stream->watched.process, err);
    if (!stream->watched.writer) {
        watched_free(&stream->watched);
        ring_destroy(ring);
        free(stream);
        return NULL;
    }
    stream->memory.watched = &stream->watched;
    memory_sampler_init(&stream->memory.sampler, process->id.pid);
    scheduler_init(&stream->scheduler, &stream->watched);
    stalls_init(&stream->stalls, &stream->watched, &stream->fold);
    struct observer **next = stream->observers;
    *next++ = endings_init(&stream->endings, &stream->watched, &stream->fold);
    *next++ = glances_open(&stream->watched, &stream->fold);
    next += (*next = cpu_sampler_open(&stream->watched)) != NULL;
    next += (*next = control_open(run_directory, &stream->watched, &stream->fold)) != NULL;
    *next = process_counters_open(&stream->watched);
    return stream;
}

struct observer *const *stream_observers(const struct stream *stream)
{
    return stream->observers;
}

struct process_id stream_process_id(const struct stream *stream)
{
    return stream->watched.process.id;
}

int64_t stream_trouble_ns(const struct stream *stream)
{
    const struct process *process = &stream->watched.process;
    return process->stall.since_ns ? process->snapshot_ns : 0;
}

static void emit(struct stream *stream, enum event_kind kind)
{
    stream->watched.now.kind = kind;
    trace_writer_add(stream->watched.writer, &stream->watched.now);
}

static bool is_in_detail(const struct stream *stream)
{
    const struct process_facts *facts = &stream->watched.process.facts;
    return stream->saw_boundary ? stream->detail_wanted && facts->can_record_operators
                                : facts->detailed_from_start;
}

static void settle_threads(struct stream *stream)
{
    stream->fold.step.thread = step_fold_thread(&stream->fold);
    scheduler_settle(&stream->scheduler, stream->timebase, &stream->fold.step);
    stream->settled_ns = stream->watched.now.time_ns;
}

static void end_step(struct stream *stream, int64_t next, uint32_t flags, bool afresh)
{
    settle_threads(stream);
    stream_memory_end_step(&stream->memory, afresh ? FOLD_ALL_STEPS : FOLD_THIS_STEP);
    if (is_in_detail(stream))
        flags |= STEP_DETAILED;
    if (stream->lost_in_step)
        flags |= STEP_LOST_EVENTS;
    stream->lost_in_step = false;
    struct event *event = &stream->watched.now;
    event->summary = step_fold_close(&stream->fold, event->time_ns, flags, afresh);
    event->summary.next = next;
    event->summary.source = stream->watched.process.step_source;
    emit(stream, EVENT_STEP);
    event->step = next;
}

/* Times never run backwards, though a record that was committed late may then move a little. */
static void advance_time(struct stream *stream, int64_t ns)
{
    while (UNLIKELY(stream->watched.process.step_source == STEPS_BY_TIME) &&
           ns >= stream->fold.step.begin_ns + TIME_SLICE_NS) {
        stream->watched.now.time_ns = stream->fold.step.begin_ns + TIME_SLICE_NS;
        end_step(stream, stream->watched.now.step + 1, 0, false);
    }
    stream->watched.now.time_ns = MAX(stream->watched.now.time_ns, ns);
}

static void count_unusable(struct stream *stream)
{
    stream->watched.process.lost_events++;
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
    stream->fold.counting_thread = record->thread;
    stream->watched.process.step_source = record->head.value;
    stream->watched.process.provisional = (record->head.small & BOUNDARY_PROVISIONAL) != 0;
    stream->lost_in_step |= step.lost_events != stream->lost_at_boundary;
    stream->lost_at_boundary = step.lost_events;
    if (afresh)
        trace_writer_restart_steps(stream->watched.writer, step.ended);
    stream->watched.now.step = step.ended;
    end_step(stream, step.next, 0, afresh);
    stalls_take_step(&stream->stalls, afresh);
    endings_take_work(&stream->endings);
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

static void end_span_with(struct stream *stream, struct span end)
{
    uint32_t slot = end.slot;
    if (slot == NO_SLOT)
        return;
    stream->watched.now.span = end;
    emit(stream, EVENT_SPAN_END);
    if (stream->spans.spans[slot].kind >= SPAN_PHASE)
        step_fold_span(&stream->fold, &stream->watched.now);
    span_matcher_end(&stream->spans, slot);
}

static void end_span(struct stream *stream, uint32_t slot, uint32_t flags)
{
    end_span_with(stream, (struct span){.slot = slot, .flags = flags});
}

/* After a loss, the ends that come can no longer be told from those of lost begins. */
static void abandon_operators(struct stream *stream)
{
    for (uint32_t slot; (slot = span_matcher_find_operator(
                             &stream->spans, stream->watched.now.thread, 0)) != NO_SLOT;)
        end_span(stream, slot, SPAN_END_LOST);
}

static void begin_span(struct stream *stream, struct span span, uint64_t id)
{
    stream->watched.now.span = span;
    stream->watched.now.span.slot = span_matcher_begin(&stream->spans, &stream->watched.now, id);
    if (stream->watched.now.span.slot == NO_SLOT) {
        count_unusable(stream);
        abandon_operators(stream);
        return;
    }
    if (span.stack)
        frames_write(&stream->watched.frames, span.stack, stream->watched.writer);
    emit(stream, EVENT_SPAN_BEGIN);
    if (span.kind < SPAN_PHASE)
        return stalls_take_work(&stream->stalls);
    step_fold_span(&stream->fold, &stream->watched.now);
    endings_take_place(&stream->endings, stream->watched.now.thread, span.stack);
    if (span.kind == SPAN_PHASE) {
        stalls_take_phase(&stream->stalls, &span);
        endings_take_work(&stream->endings);
    }
}

/* Only operators have shapes. Other spans may have something else in their place. */
static bool take_extra(struct span *span, void *extra, size_t size)
{
    bool present = span->shapes.size == size;
    if (present)
        memcpy(extra, span->shapes.data, size);
    span->shapes.size = 0;
    return present;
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
        struct span_origin origin = {0};
        take_extra(&span, &origin, sizeof origin);
        span.activity = origin.activity < ACTIVITY_COUNT ? origin.activity : ACTIVITY_NONE;
        span.stack = watched_job_stack(&stream->watched, origin.stack);
        begin_span(stream, span, id);
    } else if (record->head.type == RECORD_SPAN_END) {
        span.slot = span_matcher_find(&stream->spans, id);
        span.flags = take_extra(&span, &span.gc, sizeof span.gc) ? SPAN_HAS_GC_RESULT : 0;
        end_span_with(stream, span);
    } else {
        stream->watched.now.mark.name = span.name;
        emit(stream, EVENT_MARK);
        stalls_take_work(&stream->stalls);
    }
}

static void take_system_call(struct stream *stream, const struct drained *record)
{
    struct record_system_call call;
    const char *text = (const char *)record->data + sizeof call;
    struct text name = {text, record->head.value & 0xffff};
    struct text file = {text + name.size, record->head.value >> 16};
    if (sizeof call + name.size + file.size > record->head.size ||
        record->head.small >= ACTIVITY_COUNT)
        return count_unusable(stream);
    memcpy(&call, record->data, sizeof call);
    int64_t end_ns = stream->watched.now.time_ns;
    struct event event = {EVENT_SYSTEM_CALL,
                          .system_call = {name, file, record->head.small,
                                          watched_job_stack(&stream->watched, call.stack),
                                          end_ns - MIN(MAX(call.duration_ns, 0), end_ns),
                                          call.bytes}};
    watched_write(&stream->watched, &event);
    if (event.system_call.activity == ACTIVITY_IO)
        step_fold_io(&stream->fold, record->thread, end_ns - event.system_call.begin_ns, end_ns);
}

static void take_collective(struct stream *stream, const struct drained *record)
{
    struct collective call;
    if (!stream_collectives_take(&stream->collectives, &stream->watched, record, &call))
        return count_unusable(stream);
    stalls_take_call(&stream->stalls, &call);
    endings_take_call(&stream->endings, &call);
}

static void take_failure(struct stream *stream, const struct drained *record)
{
    uint32_t stack;
    if (!endings_take_failure(&stream->endings, record, &stack))
        return count_unusable(stream);
    stalls_take_failure(&stream->stalls, stack);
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
    stream->watched.now.gap = (struct gap){MIN(begin_ns, stream->watched.now.time_ns),
                                           (int64_t)MIN(gap.count, INT32_MAX), record->head.small};
    stream->lost_in_gaps += gap.count;
    emit(stream, EVENT_GAP);
}

/* False for a worker between batches, where there is nothing to learn. */
static bool place_glance(struct stream *stream, struct event *event)
{
    struct sample *sample = &event->sample;
    bool calls_are_timed = stream->watched.process.facts.host.sources & 1U << HOST_OSRT;
    progress_take_glance(&stream->stalls.progress, sample->stack, stream->watched.now.time_ns);
    endings_take_place(&stream->endings, event->thread, sample->stack);
    sample->phase = step_fold_phase_of(&stream->fold, event->thread);
    sample->activity = step_fold_activity(&stream->fold);
    if (sample->state == THREAD_IN_IO && !calls_are_timed)
        step_fold_io(&stream->fold, event->thread, sample->weight_ns, stream->watched.now.time_ns);
    return stream->watched.now.step != NO_STEP || sample->activity != ACTIVITY_NONE;
}

static void write_posted(struct stream *stream, int64_t until_ns)
{
    struct watched *watched = &stream->watched;
    size_t count = 0;
    for (; count < watched->posted_count && watched->posted[count].time_ns <= until_ns; count++) {
        struct event event = watched->posted[count];
        advance_time(stream, event.time_ns);
        if (event.kind != EVENT_SAMPLE || event.sample.kind != SAMPLE_GLANCE ||
            place_glance(stream, &event))
            watched_write_for_thread(watched, &event);
    }
    if (count)
        watched_forget_posted(watched, count);
}

static void take_record(struct stream *stream, const struct drained *record)
{
    int64_t time_ns = timebase_ns(stream->timebase, record->head.ticks);
    write_posted(stream, time_ns);
    stream->watched.now.thread = record->thread;
    stream->watched.now.thread_name = record->thread_name;
    advance_time(stream, time_ns);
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
    case RECORD_SYSTEM_CALL:
        take_system_call(stream, record);
        break;
    case RECORD_COLLECTIVE:
        take_collective(stream, record);
        break;
    case RECORD_FAILURE:
        take_failure(stream, record);
        break;
    case RECORD_GAP:
        take_gap(stream, record);
        break;
    case RECORD_ALLOCATE:
    case RECORD_FREE:
    case RECORD_OUT_OF_MEMORY:
    case RECORD_WEIGHTS:
        if (record->head.type == RECORD_ALLOCATE && record->head.small == POOL_TENSOR)
            stalls_take_work(&stream->stalls);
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
        stream->watched.process.lost_events += (int64_t)(lost - stream->lost_in_ring);
        stream->lost_in_ring = lost;
    }
    if (stream->drain.corrupt_chunks)
        process_note(&stream->watched.process, "Something in the job wrote over steptrace's "
                                               "buffers, and events were lost uncounted.");
}

/* A spawned worker makes tensors before it is known to be one. */
static void notice_role(struct stream *stream)
{
    if (stream->watched.process.facts.role != ROLE_LOADER_WORKER ||
        stream->watched.now.step == NO_STEP)
        return;
    stream->watched.now.step = NO_STEP;
    stream->watched.process.step_source = STEPS_UNKNOWN;
    stream->watched.process.provisional = false;
    trace_writer_restart_steps(stream->watched.writer, NO_STEP);
}

size_t stream_drain(struct stream *stream, const struct timebase *timebase)
{
    stream->timebase = timebase;
    ring_drain_start(&stream->drain, timebase->now.ticks);
    if (ring_drain_facts(&stream->drain, &stream->watched.process.facts))
        notice_role(stream);
    scheduler_read(&stream->scheduler, step_fold_thread(&stream->fold), timebase->now.ns);
    size_t size = 0;
    for (struct drained record; ring_drain_next(&stream->drain, &record); size += record.head.size)
        take_record(stream, &record);
    ring_drain_finish(&stream->drain);
    write_posted(stream, timebase->now.ns);
    take_counts(stream);
    /* This must not overtake a record that is stamped and not yet committed. */
    advance_time(stream, timebase->now.ns - 100 * NS_PER_MS);
    if (stream->watched.now.step == NO_STEP &&
        stream->watched.now.time_ns - stream->settled_ns >= TIME_SLICE_NS)
        settle_threads(stream);
    stream_memory_sample(&stream->memory, timebase->now.ns, size ? SAMPLE_ACTIVE : SAMPLE_IF_STALE);
    stalls_check(&stream->stalls, timebase->now.ns);
    stream->watched.process.end_ns = timebase->now.ns;
    return size;
}

void stream_flush(struct stream *stream, struct error *failure)
{
    trace_writer_flush(stream->watched.writer);
    if (trace_writer_failure(stream->watched.writer))
        *failure = *trace_writer_failure(stream->watched.writer);
}

static void record_end(struct stream *stream)
{
    int64_t last_ns = stream->watched.now.time_ns;
    advance_time(stream, stream->watched.process.end_ns);
    endings_finish(&stream->endings);
    stalls_end(&stream->stalls);
    if (stream->lost_in_ring > stream->lost_in_gaps) {
        stream->watched.now.gap = (struct gap){
            last_ns, (int64_t)(stream->lost_in_ring - stream->lost_in_gaps), PRIORITY_VITAL};
        emit(stream, EVENT_GAP);
    }
    stream->lost_in_step |= stream->lost_in_ring != stream->lost_at_boundary;
    if (stream->watched.now.step != NO_STEP) {
        end_step(stream, NO_STEP,
                 stream->watched.process.step_source == STEPS_BY_TIME ? 0 : STEP_UNFINISHED, false);
    } else {
        settle_threads(stream);
        stream_memory_end_step(&stream->memory, FOLD_ALL_STEPS);
    }
    if (!stream->watched.process.facts.exited && memory_sampler_saw_kill(&stream->memory.sampler))
        stream->watched.process.killed_at_bytes = MAX(stream->memory.sampler.values[MEMORY_RSS], 1);
    stream->watched.process.ended = true;
    stream->watched.process.provisional = false;
}

void stream_close(struct stream *stream, const struct timebase *timebase, bool ended,
                  struct error *failure)
{
    for (struct observer **at = stream->observers; *at; at++)
        (*at)->close(*at, timebase->now.ns);
    stream_drain(stream, timebase);
    if (ended)
        record_end(stream);
    stream_flush(stream, failure);
    stalls_free(&stream->stalls);
    python_reader_free(&stream->watched);
    watched_free(&stream->watched);
    stream_collectives_free(&stream->collectives);
    span_matcher_free(&stream->spans);
    scheduler_free(&stream->scheduler);
    stream_memory_free(&stream->memory);
    ring_destroy(stream->drain.ring);
    free(stream);
}
