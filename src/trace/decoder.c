#include "trace/decoder.h"

#define MAX_TEXTS (1U << 20)

static void scan_thread(struct decoder *decoder)
{
    decoder->thread = (uint32_t)scan_below(&decoder->codes, 1ULL << 32);
    decoder->thread_name = scan_listed_text(&decoder->codes, &decoder->texts);
}

static void scan_step(struct decoder *decoder)
{
    decoder->step = (int64_t)unzigzag(scan_varint(&decoder->codes));
    decoder->codes.failed |= !step_is_plausible(decoder->step);
}

static void start_event(struct decoder *decoder, enum event_kind kind, struct event *event)
{
    decoder->codes.failed |= !time_is_plausible(decoder->time_ns);
    *event = (struct event){kind, decoder->thread, decoder->thread_name, decoder->time_ns,
                            decoder->step};
}

static void scan_span(struct decoder *decoder, struct event *event)
{
    struct scanner *in = &decoder->codes;
    struct span *span = &event->span;
    span->slot = (uint32_t)scan_below(in, MAX_OPEN_SPANS);
    span->kind = (uint32_t)scan_below(in, SPAN_KIND_COUNT);
    span->phase = (uint32_t)scan_below(in, PHASE_COUNT);
    span->name = scan_listed_text(in, &decoder->texts);
    span->shapes = scan_listed_text(in, &decoder->texts);
    if (scan_varint(in))
        span->link = decoder->link += unzigzag(scan_varint(in));
    if (span->kind > SPAN_BACKWARD_NODE) {
        span->activity = (uint32_t)scan_below(in, ACTIVITY_COUNT);
        span->stack = (uint32_t)scan_below(in, MAX_STACKS);
    }
    span->begin_ns = event->time_ns;
    span->begin_step = event->step;
}

static bool scan_texts(struct texts *texts, struct scanner in)
{
    for (texts->count = 0; !scanner_done(&in) && !in.failed && texts->count < MAX_TEXTS;) {
        ARRAY_RESERVE(texts->items, texts->capacity, texts->count + 1);
        texts->items[texts->count++] = scan_text(&in);
    }
    return scanner_done(&in) && !in.failed;
}

bool decoder_start(struct decoder *decoder, struct text payload)
{
    struct scanner columns = scanner_over(payload);
    bool sound = scan_texts(&decoder->texts, scanner_over(scan_text(&columns)));
    decoder->codes = scanner_over(scan_text(&columns));
    decoder->times = scanner_over(scan_text(&columns));
    decoder->link = 0;

    decoder->carried_count = scan_below(&decoder->codes, MAX_OPEN_SPANS + 1);
    ARRAY_RESERVE(decoder->carried, decoder->carried_capacity, decoder->carried_count);
    for (size_t i = 0; i < decoder->carried_count; i++) {
        scan_thread(decoder);
        scan_step(decoder);
        decoder->time_ns = (int64_t)scan_varint(&decoder->codes);
        start_event(decoder, EVENT_SPAN_BEGIN, &decoder->carried[i]);
        scan_span(decoder, &decoder->carried[i]);
    }
    decoder->thread = 0;
    decoder->thread_name = text_of("");
    decoder->time_ns = 0;
    decoder->step = NO_STEP;
    return sound && !columns.failed && !decoder->codes.failed;
}

int decoder_next(struct decoder *decoder, struct event *event)
{
    struct scanner *in = &decoder->codes;
    if (scanner_done(in))
        return 0;
    uint64_t code;
    while ((code = scan_below(in, CODE_EVENT + EVENT_KIND_COUNT)) < CODE_EVENT) {
        if (code == CODE_THREAD)
            scan_thread(decoder);
        else
            scan_step(decoder);
        if (in->failed)
            return -1;
    }
    decoder->time_ns =
        (int64_t)((uint64_t)decoder->time_ns + unzigzag(scan_varint(&decoder->times)));
    start_event(decoder, (enum event_kind)(code - CODE_EVENT), event);
    if (event->kind == EVENT_SPAN_BEGIN) {
        scan_span(decoder, event);
    } else if (event->kind == EVENT_SPAN_END) {
        event->span.slot = (uint32_t)scan_below(in, MAX_OPEN_SPANS);
        event->span.flags = (uint32_t)scan_varint(in);
        if (event->span.flags & SPAN_HAS_GC_RESULT) {
            event->span.gc.generation = (uint32_t)scan_varint(in);
            event->span.gc.collected = (uint32_t)scan_varint(in);
            event->span.gc.uncollectable = (uint32_t)scan_varint(in);
        }
    } else {
        fields_scan_event(event, &decoder->texts, in);
    }
    return in->failed || decoder->times.failed ? -1 : 1;
}

void decoder_free(struct decoder *decoder)
{
    free(decoder->texts.items);
    free(decoder->carried);
}
