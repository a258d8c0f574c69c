/* What readers ask of a device's events. */
#pragma once

#include "model/event.h"

/* Whether it computes or moves data, for a time that can be believed. */
static inline bool task_is_work(const struct device_task *task)
{
    return task->kind != TASK_OTHER && !task->time_is_doubtful;
}

static inline bool task_is_a_kernel(const struct device_task *task)
{
    return task->kind == TASK_KERNEL || task->kind == TASK_COMMUNICATION;
}

static inline const char *task_kind_name(enum task_kind kind)
{
    static const char *const names[TASK_KIND_COUNT] = {"kernel", "copy", "set", "communication",
                                                       "other_task"};
    return names[kind];
}

static inline bool collective_is_on_device(const struct collective *call)
{
    return call->device.kind != DEVICE_CPU;
}

/* The step that asked for a call. A framework's own thread may issue it to the device steps later.
 */
static inline int64_t collective_step(const struct event *event)
{
    return collective_is_on_device(&event->collective) ? event->collective.issuing_step
                                                       : event->step;
}
