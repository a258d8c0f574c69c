/* The second time of an event that stands at the end of something. */
#pragma once

#include "model/event.h"

/* NULL for a kind that has none. */
static inline int64_t *event_begin(struct event *event)
{
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END:
        return &event->span.begin_ns;
    case EVENT_STEP:
        return &event->summary.begin_ns;
    case EVENT_GAP:
        return &event->gap.begin_ns;
    case EVENT_DEVICE_TASK:
        return &event->device_task.begin_ns;
    case EVENT_RIVAL:
        return &event->rival.begin_ns;
    case EVENT_SYSTEM_CALL:
        return &event->system_call.begin_ns;
    default:
        return NULL;
    }
}
