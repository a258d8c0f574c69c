#include "trace/encoder.h"

#include "trace/fields.h"

#define MOST_SPAN_CODES ((size_t)9)

static void put(struct encoder *encoder, uint64_t value)
{
    buffer_add_varint(&encoder->codes, value);
}

/* Spans are nearly all events, so their room is asked for once. */
static uint8_t *room_for_span(struct encoder *encoder)
{
    return buffer_room(&encoder->codes, MOST_SPAN_CODES * VARINT_MAX_SIZE);
}

static void put_span(struct encoder *encoder, const struct span *span)
{
    struct span_texts texts = encoder->open_texts[span->slot];
    uint8_t *at = varint_put(room_for_span(encoder), span->slot);
    at = varint_put(at, span->kind);
    at = varint_put(at, span->phase);
    at = varint_put(at, texts.name);
    at = varint_put(at, texts.shapes);
    at = varint_put(at, span->link != 0);
    if (span->link) {
        at = varint_put(at, zigzag(span->link - encoder->link));
        encoder->link = span->link;
    }
    if (span->kind > SPAN_BACKWARD_NODE)
        at = varint_put(varint_put(at, span->activity), span->stack);
    encoder->codes.size = (size_t)(at - encoder->codes.data);
}

static void put_span_end(struct encoder *encoder, const struct span *span)
{
    uint8_t *at = varint_put(varint_put(room_for_span(encoder), span->slot), span->flags);
    if (span->flags & SPAN_HAS_GC_RESULT) {
        at = varint_put(at, span->gc.generation);
        at = varint_put(at, span->gc.collected);
        at = varint_put(at, span->gc.uncollectable);
    }
    encoder->codes.size = (size_t)(at - encoder->codes.data);
}

static void carry_text(struct encoder *encoder, uint32_t *index)
{
    *index = table_add(&encoder->texts, table_text(&encoder->earlier_texts, *index));
}

static __attribute__((noinline)) void start_block(struct encoder *encoder,
                                                  const struct event *first)
{
    struct table emptied = encoder->earlier_texts;
    table_clear(&emptied);
    encoder->earlier_texts = encoder->texts;
    encoder->texts = emptied;
    encoder->header = (struct block_header){
        .kind = BLOCK_EVENTS,
        .first_step = first->step,
        .last_step = first->step,
        .first_ns = first->time_ns,
        .last_ns = first->time_ns,
    };
    encoder->thread_name = TABLE_MISSING;
    encoder->time_ns = 0;
    encoder->step = NO_STEP;
    encoder->link = 0;

    size_t count;
    uint32_t *slots = open_spans_in_order(&encoder->open, &count);
    put(encoder, count);
    for (size_t i = 0; i < count; i++) {
        const struct event *begin = &encoder->open.slots[slots[i]].begin;
        struct span_texts *texts = &encoder->open_texts[slots[i]];
        carry_text(encoder, &texts->name);
        carry_text(encoder, &texts->shapes);
        carry_text(encoder, &texts->thread_name);
        put(encoder, begin->thread);
        put(encoder, texts->thread_name);
        put(encoder, zigzag((uint64_t)begin->step));
        put(encoder, (uint64_t)begin->time_ns);
        put_span(encoder, &begin->span);
    }
    free(slots);
}

static void put_thread(struct encoder *encoder, const struct event *event)
{
    if (encoder->thread_name != TABLE_MISSING && event->thread == encoder->thread &&
        text_equal(event->thread_name, table_text(&encoder->texts, encoder->thread_name)))
        return;
    encoder->thread = event->thread;
    encoder->thread_name = table_add(&encoder->texts, event->thread_name);
    put(encoder, CODE_THREAD);
    put(encoder, encoder->thread);
    put(encoder, encoder->thread_name);
}

static void put_step_and_time(struct encoder *encoder, const struct event *event)
{
    struct block_header *header = &encoder->header;
    if (event->step != encoder->step) {
        encoder->step = event->step;
        put(encoder, CODE_STEP);
        put(encoder, zigzag((uint64_t)event->step));
        header->first_step = MIN(header->first_step, event->step);
        header->last_step = MAX(header->last_step, event->step);
    }
    buffer_add_varint(&encoder->times, zigzag((uint64_t)(event->time_ns - encoder->time_ns)));
    encoder->time_ns = event->time_ns;
    header->first_ns = MIN(header->first_ns, event->time_ns);
    header->last_ns = MAX(header->last_ns, event->time_ns);
}

static void open_span(struct encoder *encoder, const struct event *event, uint32_t thread_name)
{
    const struct span *span = &event->span;
    open_spans_add(&encoder->open, event);
    ARRAY_RESERVE(encoder->open_texts, encoder->open_text_capacity, (size_t)span->slot + 1);
    struct span_texts *texts = &encoder->open_texts[span->slot];
    texts->name = table_add(&encoder->texts, span->name);
    texts->shapes = table_add(&encoder->texts, span->shapes);
    texts->thread_name = thread_name;
}

void encoder_carry(struct encoder *encoder, const struct event *begin)
{
    open_span(encoder, begin, table_add(&encoder->texts, begin->thread_name));
}

void encoder_add(struct encoder *encoder, const struct event *event)
{
    if (!encoder->header.event_count)
        start_block(encoder, event);
    encoder->header.event_count++;
    if (event->kind != EVENT_SPAN_END)
        put_thread(encoder, event);
    put_step_and_time(encoder, event);
    put(encoder, CODE_EVENT + event->kind);
    if (event->kind == EVENT_SPAN_BEGIN) {
        open_span(encoder, event, encoder->thread_name);
        put_span(encoder, &event->span);
    } else if (event->kind == EVENT_SPAN_END) {
        encoder->open.slots[event->span.slot].order = 0;
        put_span_end(encoder, &event->span);
    } else {
        if (event->kind == EVENT_STEP)
            encoder->header.first_step = MIN(encoder->header.first_step, first_step_of(event));
        fields_put_event(event, &encoder->texts, &encoder->codes);
    }
}

struct block_header encoder_finish(struct encoder *encoder, struct buffer *payload)
{
    payload->size = 0;
    buffer_add_text(payload, buffer_text(&encoder->texts.bytes));
    buffer_add_text(payload, buffer_text(&encoder->codes));
    buffer_add_text(payload, buffer_text(&encoder->times));
    encoder->codes.size = encoder->times.size = 0;
    struct block_header header = encoder->header;
    encoder->header.event_count = 0;
    return header;
}

void encoder_restep_open_spans(struct encoder *encoder, int64_t step)
{
    for (size_t slot = 0; slot < encoder->open.capacity; slot++)
        encoder->open.slots[slot].begin.step = step;
}

void encoder_free(struct encoder *encoder)
{
    buffer_free(&encoder->codes);
    buffer_free(&encoder->times);
    table_free(&encoder->texts);
    table_free(&encoder->earlier_texts);
    free(encoder->open.slots);
    free(encoder->open_texts);
}
