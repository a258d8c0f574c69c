/* Hands each record, and each event that the collector saw itself, to its part. */
#include "collector/stream_devices.h"
#include "collector/stream_parts.h"

static void take_system_call(struct stream *stream, const struct drained *record)
{
    struct record_system_call call;
    const char *text = (const char *)record->data + sizeof call;
    struct text name = {text, record->head.value & 0xffff};
    struct text file = {text + name.size, record->head.value >> 16};
    if (sizeof call + name.size + file.size > record->head.size ||
        record->head.small >= ACTIVITY_COUNT)
        return stream_count_unusable(stream);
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
    if (!stream_collectives_take(&stream->collectives, &stream->watched, stream->timebase, record,
                                 &call))
        return stream_count_unusable(stream);
    stalls_take_call(&stream->stalls, &call);
    endings_take_call(&stream->endings, &call);
}

static void take_failure(struct stream *stream, const struct drained *record)
{
    uint32_t stack;
    if (!endings_take_failure(&stream->endings, record, &stack))
        return stream_count_unusable(stream);
    stalls_take_failure(&stream->stalls, stack);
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

void stream_write_posted(struct stream *stream, int64_t until_ns)
{
    struct watched *watched = &stream->watched;
    size_t count = 0;
    for (; count < watched->posted_count && watched->posted[count].time_ns <= until_ns; count++) {
        struct event event = watched->posted[count];
        stream_advance_time(stream, event.time_ns);
        if (event.kind != EVENT_SAMPLE || event.sample.kind != SAMPLE_GLANCE ||
            place_glance(stream, &event))
            watched_write_for_thread(watched, &event);
    }
    if (count)
        watched_forget_posted(watched, count);
}

void stream_take_record(struct stream *stream, const struct drained *record)
{
    int64_t time_ns = timebase_ns(stream->timebase, record->head.ticks);
    stream_write_posted(stream, time_ns);
    stream->watched.now.thread = record->thread;
    stream->watched.now.thread_name = record->thread_name;
    stream_advance_time(stream, time_ns);
    if (UNLIKELY(stream->has_inherited_spans))
        stream_leave_inherited_spans(stream, record);
    switch (record->head.type) {
    case RECORD_OPERATOR_END:
        stream_take_operator_end(stream, record);
        break;
    case RECORD_OPERATOR_BEGIN:
    case RECORD_SPAN_BEGIN:
    case RECORD_SPAN_END:
    case RECORD_MARK:
        stream_take_named(stream, record);
        break;
    case RECORD_STEP:
        stream_take_step(stream, record);
        break;
    case RECORD_DETAIL_SWITCH:
        stream->detail_is_told = true;
        stream->detail_wanted = record->head.small;
        if (stream->watched.process.facts.can_record_operators)
            stream->detail_flags |= STEP_PARTLY_DETAILED;
        break;
    case RECORD_SYSTEM_CALL:
        take_system_call(stream, record);
        break;
    case RECORD_COLLECTIVE:
        take_collective(stream, record);
        break;
    case RECORD_ACCESSES:
        if (stream_is_in_detail(stream))
            stream_memory_take_accesses(&stream->memory, record);
        break;
    case RECORD_DEVICE_TASK:
    case RECORD_DEVICE_CALL:
        if (!stream_devices_take(&stream->watched, stream->timebase, record))
            stream_count_unusable(stream);
        break;
    case RECORD_FAILURE:
        take_failure(stream, record);
        break;
    case RECORD_GAP:
        stream_take_gap(stream, record);
        break;
    case RECORD_SMALL_BLOCKS:
        stalls_take_work(&stream->stalls);
        if (!stream_memory_take_small(&stream->memory, record))
            stream_count_unusable(stream);
        break;
    case RECORD_SMALL_FREE:
    case RECORD_ALLOCATE:
    case RECORD_FREE:
    case RECORD_OUT_OF_MEMORY:
    case RECORD_WEIGHTS:
    case RECORD_RESERVE:
        if (record->head.type == RECORD_ALLOCATE && record->head.small == POOL_TENSOR)
            stalls_take_work(&stream->stalls);
        if (!stream_memory_take(&stream->memory, record,
                                step_fold_phase_of(&stream->fold, record->thread),
                                stream_is_in_detail(stream)))
            stream_count_unusable(stream);
        break;
    default:
        stream_count_unusable(stream);
    }
}
