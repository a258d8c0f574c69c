/*
 * Decodes operators and single blocks, which are nearly all of a large run, with one check of the
 * bounds for each. Whatever is rare or malformed is left as it was, for decoder_next().
 */
#pragma once

#include "trace/decoder.h"

/* More than any function here reads. */
#define QUICK_CODE_BYTES 40
#define QUICK_TIME_BYTES 4
#define LATEST_QUICK_NS (INT64_MAX / 2 - (1ULL << 56))
/* Beyond every limit. */
#define NOT_QUICK UINT64_MAX
#define ALLOCATION_FIELDS 6
#define HIGH_BITS 0x8080808080808080ULL

/* An event in the reading, which changes nothing until quick_commit(). */
struct quick_event {
    const uint8_t *codes, *times;
    int64_t time_ns;
    enum event_kind kind;
};

static ALWAYS_INLINE uint64_t quick_word(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Of up to two bytes. */
static ALWAYS_INLINE uint64_t quick_small(struct quick_event *quick)
{
    uint64_t low = *quick->codes++;
    if (LIKELY(low < 0x80))
        return low;
    uint64_t high = *quick->codes++;
    return high < 0x80 ? low - 0x80 + (high << 7) : NOT_QUICK;
}

/* Of up to eight. */
static ALWAYS_INLINE uint64_t quick_large(struct quick_event *quick)
{
    uint64_t low = quick->codes[0], high = quick->codes[1];
    if (low < 0x80) {
        quick->codes++;
        return low;
    }
    if (high < 0x80) {
        quick->codes += 2;
        return low - 0x80 + (high << 7);
    }
    uint64_t word = quick_word(quick->codes), ends = ~word & HIGH_BITS;
    if (UNLIKELY(!ends))
        return NOT_QUICK;
    quick->codes += (unsigned)__builtin_ctzll(ends) / 8 + 1;
    return varint_from_word(word & (ends ^ (ends - 1)));
}

/* Passes the next event's kind and time, which there must be room for. */
static ALWAYS_INLINE bool quick_advance(struct quick_event *quick)
{
    uint32_t bits;
    memcpy(&bits, quick->times, sizeof bits);
    quick->kind = (enum event_kind)(*quick->codes++ - CODE_EVENT);
    /* Most take two bytes. An odd one goes back in time. */
    if (LIKELY((bits & 0x8081) == 0x0080)) {
        quick->time_ns += (bits & 0x7f) >> 1 | (bits & 0x7f00) >> 2;
        quick->times += 2;
        return true;
    }
    uint32_t ends = ~bits & (uint32_t)HIGH_BITS;
    if (UNLIKELY(!ends || bits & 1))
        return false;
    quick->time_ns += (int64_t)varint_from_word(bits & (ends ^ (ends - 1))) >> 1;
    quick->times += (unsigned)__builtin_ctz(ends) / 8 + 1;
    return true;
}

/* From a time below that, all of a block's quick events cannot reach an implausible one. */
static ALWAYS_INLINE bool quick_has_room(const struct decoder *decoder)
{
    return decoder->codes.end - decoder->codes.at >= QUICK_CODE_BYTES &&
           decoder->times.end - decoder->times.at >= QUICK_TIME_BYTES &&
           (uint64_t)decoder->time_ns < LATEST_QUICK_NS;
}

static ALWAYS_INLINE bool quick_start(const struct decoder *decoder, struct quick_event *quick)
{
    *quick = (struct quick_event){decoder->codes.at, decoder->times.at, decoder->time_ns};
    return LIKELY(quick_has_room(decoder)) && quick_advance(quick);
}

static ALWAYS_INLINE bool quick_is_of_a_block(const struct quick_event *quick)
{
    return quick->kind == EVENT_ALLOCATE || quick->kind == EVENT_FREE;
}

static ALWAYS_INLINE void quick_commit(struct decoder *decoder, const struct quick_event *quick)
{
    decoder->codes.at = quick->codes;
    decoder->times.at = quick->times;
    decoder->time_ns = quick->time_ns;
}

static ALWAYS_INLINE void quick_head(const struct decoder *decoder, const struct quick_event *quick,
                                     struct event *event)
{
    event->kind = quick->kind;
    event->thread = decoder->thread;
    event->thread_name = decoder->thread_name;
    event->time_ns = quick->time_ns;
    event->step = decoder->step;
    event->late_ns = 0;
}

struct quick_operator {
    uint64_t slot, name, shapes;
    uint32_t kind, phase;
    uint64_t link, last_link;
};

static ALWAYS_INLINE bool quick_operator(struct quick_event *quick, size_t text_count,
                                         uint64_t last_link, struct quick_operator *begin)
{
    if (UNLIKELY((begin->slot = quick_small(quick)) == NOT_QUICK))
        return false;
    if (UNLIKELY((begin->kind = *quick->codes++) > SPAN_BACKWARD_NODE))
        return false;
    if (UNLIKELY((begin->phase = *quick->codes++) >= PHASE_COUNT))
        return false;
    if (UNLIKELY((begin->name = quick_small(quick)) >= text_count))
        return false;
    if (UNLIKELY((begin->shapes = quick_small(quick)) >= text_count))
        return false;
    uint8_t has_link = *quick->codes++;
    begin->link = 0;
    begin->last_link = last_link;
    if (!has_link)
        return true;
    uint64_t change = quick_large(quick);
    begin->link = begin->last_link += unzigzag(change);
    return has_link == 1 && change != NOT_QUICK;
}

static ALWAYS_INLINE void quick_fill(const struct decoder *decoder, const struct quick_event *quick,
                                     const struct quick_operator *begin, struct event *event)
{
    struct span *span = &event->span;
    quick_head(decoder, quick, event);
    span->slot = (uint32_t)begin->slot;
    span->kind = begin->kind;
    span->phase = begin->phase;
    span->flags = 0;
    span->name = decoder->texts.items[begin->name];
    span->shapes = decoder->texts.items[begin->shapes];
    span->link = begin->link;
    span->begin_ns = quick->time_ns;
    span->begin_step = decoder->step;
    span->activity = span->stack = 0;
    span->gc = (struct gc_result){0};
}

/* Gives the slot, or NOT_QUICK. */
static ALWAYS_INLINE uint64_t quick_end(struct quick_event *quick, uint32_t *flags)
{
    uint64_t slot = quick_small(quick);
    *flags = *quick->codes++;
    return *flags < SPAN_HAS_GC_RESULT ? slot : NOT_QUICK;
}

/* Passes the count of fields, and the pool's three, if each is one byte. */
static ALWAYS_INLINE bool quick_pass_pool(struct quick_event *quick)
{
    uint64_t word = quick_word(quick->codes);
    quick->codes += 4;
    return (word & 0x808080ff) == ALLOCATION_FIELDS;
}

static ALWAYS_INLINE bool quick_allocation(struct quick_event *quick, struct allocation *block)
{
    block->pool = (struct pool_id){{quick->codes[1], quick->codes[2]}, quick->codes[3]};
    if (!quick_pass_pool(quick) || block->pool.device.kind >= DEVICE_KIND_COUNT ||
        block->pool.kind >= POOL_COUNT)
        return false;
    uint64_t stack = quick_large(quick), address = quick_large(quick), bytes = quick_large(quick);
    block->stack = (uint32_t)stack;
    block->address = unzigzag(address);
    block->bytes = (int64_t)bytes;
    return stack < MAX_STACKS && address != NOT_QUICK && bytes != NOT_QUICK;
}

static ALWAYS_INLINE bool quick_pass_varint(struct quick_event *quick)
{
    uint64_t ends = ~quick_word(quick->codes) & HIGH_BITS;
    quick->codes += ends ? (unsigned)__builtin_ctzll(ends) / 8 + 1 : 0;
    return ends;
}

static ALWAYS_INLINE bool quick_pass_allocation(struct quick_event *quick)
{
    return quick_pass_pool(quick) && quick_small(quick) != NOT_QUICK && quick_pass_varint(quick) &&
           quick_pass_varint(quick);
}
