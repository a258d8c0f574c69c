#include "analysis/operator_calls.h"

#include <stdlib.h>

static struct operator_call *at_slot(const struct operator_calls *calls, uint32_t slot)
{
    return slot < calls->capacity && calls->open[slot].is_open ? &calls->open[slot] : NULL;
}

static struct operator_call *begin(struct operator_calls *calls, const struct event *event)
{
    const struct span *span = &event->span;
    if (at_slot(calls, span->slot))
        return NULL;
    ARRAY_RESERVE(calls->open, calls->capacity, (size_t)span->slot + 1);
    struct operator_call *around =
        at_slot(calls, nesting_begin(&calls->nesting, event->thread, span->slot));
    struct operator_call call = {
        .is_open = true,
        .is_autograds = span->kind == SPAN_BACKWARD_NODE ||
                        text_starts_with(span->name, "autograd::engine::") ||
                        text_starts_with(span->name, "torch::autograd::"),
        .name = table_add(&calls->names, span->name),
        .outer = around ? around->outer : NO_SLOT,
        .number = around ? around->number : 0,
    };
    /* Other operators nest too, such as ATB's, and msLeaks lists each of those. */
    bool is_dispatched = span->name.size && memmem(span->name.data, span->name.size, "::", 2);
    call.is_outer = !call.is_autograds && (call.outer == NO_SLOT || !is_dispatched);
    if (call.is_outer) {
        call.outer = span->slot;
        call.number = ++calls->count;
    }
    if (around)
        around->has_inner = true;
    calls->open[span->slot] = call;
    return &calls->open[span->slot];
}

struct operator_call *operator_calls_take(struct operator_calls *calls, const struct event *event)
{
    if (!event_is_operators(event))
        return at_slot(calls, nesting_innermost(&calls->nesting, event->thread));
    if (event->kind == EVENT_SPAN_BEGIN)
        return begin(calls, event);
    struct operator_call *call = at_slot(calls, event->span.slot);
    if (call) {
        call->is_open = false;
        nesting_end(&calls->nesting, event->thread, event->span.slot);
    }
    return call;
}

void operator_calls_charge(struct operator_calls *calls, struct operator_call *innermost,
                           int64_t bytes)
{
    if (!innermost)
        return;
    innermost->own_bytes = saturating_add(innermost->own_bytes, bytes);
    struct operator_call *outer = at_slot(calls, innermost->outer);
    if (outer)
        outer->outer_bytes = saturating_add(outer->outer_bytes, bytes);
}

void operator_calls_free(struct operator_calls *calls)
{
    nesting_free(&calls->nesting);
    free(calls->open);
    table_free(&calls->names);
}
