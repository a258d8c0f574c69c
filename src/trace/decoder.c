#include "trace/decoder.h"

#define MAX_TEXTS (1U << 20)

/* These work on a scanner on the caller's stack, which can then stay in registers. */

static ALWAYS_INLINE void scan_thread(struct decoder *decoder, struct scanner *in)
{
    decoder->thread = (uint32_t)scan_below(in, 1ULL << 32);
    decoder->thread_name = scan_listed_text(in, &decoder->texts);
}

static ALWAYS_INLINE void scan_step(struct decoder *decoder, struct scanner *in)
{
    decoder->step = (int64_t)unzigzag(scan_varint(in));
    in->failed |= !step_is_plausible(decoder->step);
}

static ALWAYS_INLINE void start_event(const struct decoder *decoder, struct scanner *in,
                                      enum event_kind kind, struct event *event)
{
    in->failed |= !time_is_plausible(decoder->time_ns);
    event->kind = kind;
    event->thread = decoder->thread;
    event->thread_name = decoder->thread_name;
    event->time_ns = decoder->time_ns;
    event->step = decoder->step;
    event->late_ns = 0;
}

static ALWAYS_INLINE uint64_t scan_link(struct decoder *decoder, struct scanner *in)
{
    return scan_varint(in) ? decoder->link += unzigzag(scan_varint(in)) : 0;
}

/* False for one that is skipped. */
static ALWAYS_INLINE bool scan_begin(struct decoder *decoder, struct scanner *in,
                                     struct event *event)
{
    struct span *span = &event->span;
    uint32_t slot = (uint32_t)scan_below(in, MAX_OPEN_SPANS);
    uint32_t kind = (uint32_t)scan_below(in, SPAN_KIND_COUNT);
    bool is_operator = kind <= SPAN_BACKWARD_NODE;
    if (decoder->skips_detail) {
        uint64_t *bits = &decoder->skipped[slot / 64];
        *bits = (*bits & ~(1ULL << slot % 64)) | (uint64_t)is_operator << slot % 64;
        if (is_operator) {
            scan_past_varints(in, 3);
            scan_link(decoder, in);
            return false;
        }
    }
    start_event(decoder, in, EVENT_SPAN_BEGIN, event);
    span->slot = slot;
    span->kind = kind;
    span->phase = (uint32_t)scan_below(in, PHASE_COUNT);
    span->flags = 0;
    span->name = scan_listed_text(in, &decoder->texts);
    span->shapes = scan_listed_text(in, &decoder->texts);
    span->link = scan_link(decoder, in);
    span->begin_ns = decoder->time_ns;
    span->begin_step = decoder->step;
    span->activity = is_operator ? 0 : (uint32_t)scan_below(in, ACTIVITY_COUNT);
    span->stack = is_operator ? 0 : (uint32_t)scan_below(in, MAX_STACKS);
    span->gc = (struct gc_result){0};
    return true;
}

static ALWAYS_INLINE bool scan_end(struct decoder *decoder, struct scanner *in, struct event *event)
{
    uint32_t slot = (uint32_t)scan_below(in, MAX_OPEN_SPANS), flags = (uint32_t)scan_varint(in);
    struct gc_result gc = {0};
    if (UNLIKELY(flags & SPAN_HAS_GC_RESULT)) {
        gc.generation = (uint32_t)scan_varint(in);
        gc.collected = (uint32_t)scan_varint(in);
        gc.uncollectable = (uint32_t)scan_varint(in);
    }
    if (decoder->skips_detail && decoder->skipped[slot / 64] >> slot % 64 & 1)
        return false;
    start_event(decoder, in, EVENT_SPAN_END, event);
    event->span.slot = slot;
    event->span.flags = flags;
    event->span.gc = gc;
    return true;
}

static ALWAYS_INLINE bool scan_other(struct decoder *decoder, struct scanner *in,
                                     enum event_kind kind, struct event *event)
{
    /* Each of their fields is one integer. */
    if (decoder->skips_detail &&
        (kind == EVENT_ALLOCATE || kind == EVENT_FREE || kind == EVENT_ACCESS)) {
        scan_past_varints(in, scan_varint(in));
        return false;
    }
    start_event(decoder, in, kind, event);
    decoder->codes = *in;
    fields_scan_event(event, &decoder->texts, &decoder->codes);
    *in = decoder->codes;
    return true;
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
    struct scanner in = scanner_over(scan_text(&columns));
    decoder->times = scanner_over(scan_text(&columns));
    decoder->link = 0;

    size_t count = scan_below(&in, MAX_OPEN_SPANS + 1);
    ARRAY_RESERVE(decoder->carried, decoder->carried_capacity, count);
    for (decoder->carried_count = 0; count--;) {
        scan_thread(decoder, &in);
        scan_step(decoder, &in);
        decoder->time_ns = (int64_t)scan_varint(&in);
        decoder->carried_count +=
            scan_begin(decoder, &in, &decoder->carried[decoder->carried_count]);
    }
    decoder->codes = in;
    decoder->thread = 0;
    decoder->thread_name = text_of("");
    decoder->time_ns = 0;
    decoder->step = NO_STEP;
    return sound && !columns.failed && !in.failed;
}

int decoder_next(struct decoder *decoder, struct event *event)
{
    struct scanner in = decoder->codes, times = decoder->times;
    bool has_event = false;
    while (!has_event && !scanner_done(&in) && !in.failed) {
        uint64_t code;
        while ((code = scan_below(&in, CODE_EVENT + EVENT_KIND_COUNT)) < CODE_EVENT) {
            if (code == CODE_THREAD)
                scan_thread(decoder, &in);
            else
                scan_step(decoder, &in);
            if (in.failed)
                return -1;
        }
        decoder->time_ns = (int64_t)((uint64_t)decoder->time_ns + unzigzag(scan_varint(&times)));
        enum event_kind kind = (enum event_kind)(code - CODE_EVENT);
        has_event = kind == EVENT_SPAN_BEGIN ? scan_begin(decoder, &in, event)
                    : kind == EVENT_SPAN_END ? scan_end(decoder, &in, event)
                                             : scan_other(decoder, &in, kind, event);
    }
    decoder->codes.at = in.at;
    decoder->times.at = times.at;
    return in.failed || times.failed ? -1 : has_event;
}

void decoder_free(struct decoder *decoder)
{
    free(decoder->texts.items);
    free(decoder->carried);
}
