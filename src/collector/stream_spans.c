/* Pairs the begins and ends of spans, also across lost records. */
#include "collector/stream_parts.h"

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
    stream_emit(stream, EVENT_SPAN_END);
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
        stream_count_unusable(stream);
        abandon_operators(stream);
        return;
    }
    if (span.stack)
        frames_write(&stream->watched.frames, span.stack, stream->watched.writer);
    stream_emit(stream, EVENT_SPAN_BEGIN);
    if (span.kind < SPAN_PHASE)
        return stalls_take_work(&stream->stalls);
    step_fold_span(&stream->fold, &stream->watched.now);
    endings_take_place(&stream->endings, stream->watched.now.thread, span.stack);
    if (span.kind == SPAN_PHASE) {
        if (span.phase == PHASE_BACKWARD)
            stream->memory.backward_stack = span.stack;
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

void stream_take_named(struct stream *stream, const struct drained *record)
{
    struct span span = {.kind = record->head.small & 0xf, .phase = record->head.small >> 4};
    uint64_t id;
    if (!read_texts(record, &id, &span.name, &span.shapes) || span.kind >= SPAN_KIND_COUNT ||
        span.phase >= PHASE_COUNT)
        return stream_count_unusable(stream);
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
        stream_emit(stream, EVENT_MARK);
        stalls_take_work(&stream->stalls);
    }
}

void stream_take_gap(struct stream *stream, const struct drained *record)
{
    struct record_gap gap;
    if (record->head.size < sizeof gap || record->head.small >= PRIORITY_COUNT)
        return stream_count_unusable(stream);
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
    stream_emit(stream, EVENT_GAP);
}

void stream_take_operator_end(struct stream *stream, const struct drained *record)
{
    end_span(stream, span_matcher_find_operator(&stream->spans, record->thread, record->head.value),
             record->head.small & SPAN_LINK_SOURCE);
}
