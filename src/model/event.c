#include "model/event.h"

#include <stdio.h>

uint32_t event_stack(const struct event *event)
{
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
        return event->span.stack;
    case EVENT_ALLOCATE:
    case EVENT_FREE:
    case EVENT_OUT_OF_MEMORY:
        return event->allocation.stack;
    case EVENT_SITE:
        return event->site.id.stack;
    case EVENT_COLLECTIVE:
        return event->collective.stack;
    case EVENT_LAST_CALL:
        return event->last_call.call.stack;
    case EVENT_SAMPLE:
        return event->sample.stack;
    case EVENT_SYSTEM_CALL:
        return event->system_call.stack;
    default:
        return NO_STACK;
    }
}

static size_t point_at(struct text **texts, struct text *first, struct text *second)
{
    texts[0] = first;
    texts[1] = second;
    return second ? 2 : 1;
}

static size_t point_at_call(struct text **texts, struct collective *call)
{
    return point_at(texts, &call->group, &call->members) +
           point_at(texts + 2, &call->operation, &call->timed_by);
}

size_t event_texts(struct event *event, struct text *texts[MAX_EVENT_TEXTS])
{
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END:
        return point_at(texts, &event->span.name, &event->span.shapes);
    case EVENT_MARK:
        return point_at(texts, &event->mark.name, NULL);
    case EVENT_COLLECTIVE:
        return point_at_call(texts, &event->collective);
    case EVENT_LAST_CALL:
        return point_at_call(texts, &event->last_call.call);
    case EVENT_DEVICE_TASK:
        return point_at(texts, &event->device_task.name, &event->device_task.type);
    case EVENT_DEVICE_CALL:
        return point_at(texts, &event->device_call.name, NULL);
    case EVENT_COUNTER:
        return point_at(texts, &event->counter.name, &event->counter.unit);
    case EVENT_FRAME:
        return point_at(texts, &event->frame.function, &event->frame.file);
    case EVENT_RIVAL:
        return point_at(texts, &event->rival.name, NULL);
    case EVENT_SYSTEM_CALL:
        return point_at(texts, &event->system_call.name, &event->system_call.file);
    default:
        return 0;
    }
}

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_COUNT] = {
        "other", "loader", "forward", "backward", "optimizer", "compile",
    };
    return names[phase];
}

const char *span_kind_name(enum span_kind kind)
{
    static const char *const names[SPAN_KIND_COUNT] = {
        "operator", "backward_node", "range", "phase", "function", "gc", "wait", "device_api",
    };
    return names[kind];
}

const char *activity_name(enum activity activity)
{
    static const char *const names[ACTIVITY_COUNT] = {
        "work", "loader", "gc", "io", "collective_wait", "device_wait",
    };
    return names[activity];
}

uint64_t collective_key(const struct collective *call, int64_t own_rank)
{
    int64_t words[] = {(int64_t)text_hash(call->group),
                       (int64_t)text_hash(call->members),
                       call->sequence,
                       -1,
                       -1,
                       -1};
    if (call->pattern == PATTERN_SEND || call->pattern == PATTERN_RECEIVE) {
        words[3] = call->pattern == PATTERN_SEND ? own_rank : call->peer;
        words[4] = call->pattern == PATTERN_SEND ? call->peer : own_rank;
        words[5] = call->tag;
    }
    return text_hash((struct text){(const char *)words, sizeof words});
}

static const struct {
    const char *name, *phrase;
} step_sources[STEP_SOURCE_COUNT] = {
    [STEPS_UNKNOWN] = {"", "unknown"},
    [STEPS_BY_TIME] = {"time", "slices of one second, and a shorter last one"},
    [STEPS_BY_COLLECTIVE] = {"collective", "counted by a repeating collective"},
    [STEPS_BY_MODEL_CALL] = {"model_call", "counted by calls of the top-level model"},
    [STEPS_BY_BACKWARD] = {"backward", "counted by backward passes"},
    [STEPS_BY_LOADER] = {"loader", "counted by the data loader"},
    [STEPS_BY_OPTIMIZER] = {"optimizer", "counted by the optimizer"},
    [STEPS_BY_MARK] = {"mark", "counted by the job's own marks"},
};

const char *step_source_name(enum step_source source)
{
    return step_sources[source].name;
}

const char *step_source_phrase(enum step_source source)
{
    return step_sources[source].phrase;
}

const char *pool_name(enum pool pool)
{
    static const char *const names[POOL_COUNT] = {"tensor", "workspace", "driver", "heap", "atb"};
    return names[pool];
}

struct label device_label(struct device device)
{
    struct label label = {"cpu"};
    if (device.kind != DEVICE_CPU)
        snprintf(label.text, sizeof label.text, "%s:%u",
                 device.kind == DEVICE_CUDA ? "cuda" : "npu", device.index);
    return label;
}

const char *memory_counter_name(enum memory_counter counter)
{
    static const char *const names[MEMORY_COUNTER_COUNT] = {
        "rss",
        "pss",
        "private",
        "outside_tensors",
        "mapped_outside_tensors",
        "memory_limit",
        "memory_available",
        "other_processes",
    };
    return names[counter];
}
