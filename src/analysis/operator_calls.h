/*
 * Follows the operators that are open on each thread, and picks out the outer ones: those that the
 * job or autograd called, and not PyTorch's dispatcher from within another. Zeroed is empty.
 */
#pragma once

#include "base/table.h"
#include "model/nesting.h"

struct operator_call {
    bool is_open, is_outer, has_inner;
    bool is_autograds; /* a backward node or the engine around it */
    uint32_t name;     /* in `names` */
    uint32_t outer;    /* the slot of the nearest outer call, which may be itself, or NO_SLOT */
    int64_t number;    /* of that call, from 1; else 0 */
    int64_t own_bytes, outer_bytes; /* allocated directly in it; in it as the nearest outer call */
};

struct operator_calls {
    struct nesting nesting;
    struct operator_call *open; /* by slot */
    size_t capacity;
    struct table names;
    int64_t count;
};

/*
 * Gives the call that the event begins or ends, or for any other event the innermost on its thread.
 * NULL for none. Valid until the next event.
 */
struct operator_call *operator_calls_take(struct operator_calls *calls, const struct event *event);
/* Accepts NULL. */
void operator_calls_charge(struct operator_calls *calls, struct operator_call *innermost,
                           int64_t bytes);
void operator_calls_free(struct operator_calls *calls);

static inline bool event_is_operators(const struct event *event)
{
    return event->kind <= EVENT_SPAN_END && event->span.kind <= SPAN_BACKWARD_NODE;
}

/* Once it has ended: whether it stands for a kernel where there is no device. */
static inline bool operator_call_is_innermost(const struct operator_call *call)
{
    return call->own_bytes || (!call->has_inner && !call->is_autograds);
}
