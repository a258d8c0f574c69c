#include "export/sqlite/span_rows.h"

#include <stdlib.h>

#include "model/shapes.h"

static struct nesting *nesting_of(struct span_rows *rows, const struct span *span)
{
    if (span->kind == SPAN_DEVICE_API)
        return &rows->nestings[FAMILY_RUNTIME];
    return &rows->nestings[span->kind <= SPAN_RANGE ? FAMILY_CALLS : FAMILY_HOST];
}

static enum phase phase_on_thread(const struct span_rows *rows, uint32_t thread)
{
    static const enum span_family families[] = {FAMILY_HOST, FAMILY_CALLS};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        uint32_t slot = nesting_innermost(&rows->nestings[families[i]], thread);
        if (slot != NO_SLOT && rows->open[slot].phase != PHASE_NONE)
            return rows->open[slot].phase;
    }
    return PHASE_NONE;
}

static void begin_span(struct span_rows *rows, struct filling *filling, const struct event *event)
{
    const struct span *span = &event->span;
    /* Autograd may run its nodes on a thread of its own. */
    enum phase phase = span->kind == SPAN_PHASE           ? span->phase
                       : span->kind == SPAN_BACKWARD_NODE ? PHASE_BACKWARD
                                                          : phase_on_thread(rows, event->thread);
    rows->open[span->slot] = (struct open_span_row){++filling->span_count, 0, phase};
    nesting_begin(nesting_of(rows, span), event->thread, span->slot);
}

static void end_span(struct span_rows *rows, struct filling *filling, const struct event *event)
{
    const struct span *span = &event->span;
    struct open_span_row row = rows->open[span->slot];
    rows->open[span->slot].number = 0;
    int64_t ns = event->time_ns - span->begin_ns;
    struct nesting_link link = nesting_end(nesting_of(rows, span), event->thread, span->slot);
    struct open_span_row *parent = link.outer == NO_SLOT ? NULL : &rows->open[link.outer];
    /* Time that it shares with a span that outlasts it will be charged by that span. */
    if (parent && link.inner == NO_SLOT)
        parent->children_ns = saturating_add(parent->children_ns, ns);
    if (!filling_takes(filling, span->begin_step, span->begin_ns, event->time_ns))
        return;
    row_begin(filling, SQL_SPANS);
    cell_integer(filling, row.number);
    cell_optional(filling, parent ? parent->number : -1);
    cells_owner(filling);
    cell_integer(filling, event->thread);
    cell_optional(filling, span->begin_step);
    cell_string(filling, span_kind_name(span->kind));
    cell_text(filling, span->name);
    cell_string(filling, row.phase == PHASE_NONE ? NULL : phase_name(row.phase));
    filling->scratch.size = 0;
    if (span->shapes.size)
        shapes_describe(span->shapes, &filling->scratch);
    cell_text(filling, buffer_text(&filling->scratch));
    cells_interval(filling, span->begin_ns, event->time_ns);
    cell_duration(filling, MAX(ns - row.children_ns, 0));
    cell_integer(filling, !(span->flags & (SPAN_STILL_OPEN | SPAN_END_LOST)));
    cell_link(filling, span->link);
    cell_stack(filling, span->stack);
    row_end(filling);
}

void span_rows_take(struct span_rows *rows, struct filling *filling, const struct event *event)
{
    ARRAY_RESERVE(rows->open, rows->capacity, (size_t)event->span.slot + 1);
    if (event->kind == EVENT_SPAN_BEGIN)
        begin_span(rows, filling, event);
    else if (rows->open[event->span.slot].number)
        end_span(rows, filling, event);
}

void span_rows_free(struct span_rows *rows)
{
    for (size_t family = 0; family < FAMILY_COUNT; family++)
        nesting_free(&rows->nestings[family]);
    free(rows->open);
}
