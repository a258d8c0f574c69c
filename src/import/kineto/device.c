#include "import/kineto/device.h"

#define LARGEST_DEVICE 4095

static uint32_t device_index(const struct kineto_record *record)
{
    int64_t index = kineto_number(record, "device", json_integer_or(record->event->pid, 0));
    return index >= 0 && index <= LARGEST_DEVICE ? (uint32_t)index : 0;
}

void kineto_take_task(struct kineto_calls *calls, const struct kineto_record *record,
                      enum task_kind kind)
{
    if (kind == TASK_KERNEL && kineto_is_collective_kernel(record))
        kind = TASK_COMMUNICATION;
    struct event event = {EVENT_DEVICE_TASK, .time_ns = record->end_ns};
    event.device_task = (struct device_task){
        .device = {DEVICE_CUDA, device_index(record)},
        .stream = (uint32_t)kineto_number(record, "stream", record->thread),
        .name = record->event->name,
        .link = kineto_link(record),
        .begin_ns = record->begin_ns,
        .bytes = kind == TASK_COPY || kind == TASK_SET ? kineto_number(record, "bytes", -1) : -1,
        .kind = kind,
        .time_is_doubtful = !record->event->has_duration || record->event->duration_ns < 0,
    };
    feed_event(record->feed, &event);
    if (kind == TASK_COMMUNICATION && !event.device_task.time_is_doubtful)
        kineto_calls_take_kernel(calls, record, &event.device_task);
}

void kineto_take_runtime_call(struct kineto_calls *calls, const struct kineto_record *record)
{
    struct span span = {
        .kind = SPAN_DEVICE_API,
        .name = record->event->name,
        .link = kineto_link(record),
        .begin_ns = record->begin_ns,
    };
    if (kineto_name_has(span.name, "Synchronize"))
        span.activity = ACTIVITY_DEVICE_WAIT;
    if (span.link && (!calls->first_launch || span.link < calls->first_launch))
        calls->first_launch = span.link;
    feed_span(record->feed, record->thread, &span, record->end_ns);
}

enum task_kind kineto_mtia_task_kind(struct text name)
{
    return text_starts_with(name, "dma_request") ? TASK_COPY
           : text_starts_with(name, "event_")    ? TASK_OTHER
                                                 : TASK_KERNEL;
}
