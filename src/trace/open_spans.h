/* The spans that have begun and not ended, by slot. Zeroed is empty. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "model/event.h"

struct open_spans {
    struct open_span {
        struct event begin;
        uint64_t order; /* 0 while the slot is free */
    } * slots;
    size_t capacity;
    uint64_t begun;
};

/* Spans are the most frequent events, and far from the largest. */
static inline void span_event_copy(struct event *to, const struct event *from)
{
    memcpy(to, from, offsetof(struct event, span) + sizeof from->span);
}

static inline struct open_span *open_spans_find(const struct open_spans *spans, uint32_t slot)
{
    return slot < spans->capacity && spans->slots[slot].order ? &spans->slots[slot] : NULL;
}

static inline struct open_span *open_spans_add(struct open_spans *spans, const struct event *begin)
{
    ARRAY_RESERVE(spans->slots, spans->capacity, (size_t)begin->span.slot + 1);
    struct open_span *span = &spans->slots[begin->span.slot];
    span_event_copy(&span->begin, begin);
    span->order = ++spans->begun;
    return span;
}

/* The open slots, oldest first, for the caller to free. */
uint32_t *open_spans_in_order(const struct open_spans *spans, size_t *count);
