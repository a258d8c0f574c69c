#include "export/msprof/task.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>

#include "export/call_slices.h"
#include "model/nesting.h"
#include "model/tasks.h"

#define PLAIN_SIZE offsetof(struct prof_task, name)

struct gathering {
    const struct msprof_survey *survey;
    struct spool *spool;
    struct buffer record, name;
    struct call_slices calls;
    struct nesting nesting;
    struct open_operator {
        bool is_inside_task, is_task, holds_task;
    } * open; /* by slot */
    size_t capacity;
};

static void add(struct gathering *gathering, const struct prof_task *task)
{
    const struct msprof_survey *survey = gathering->survey;
    uint32_t lane = 0;
    while (lane < survey->device_count && survey->devices[lane].index != task->device.index)
        lane++;
    if (lane == survey->device_count ||
        !survey_selects(survey, task->step, task->begin_ns, task->end_ns))
        return;
    struct buffer *record = &gathering->record;
    record->size = 0;
    buffer_add(record, task, PLAIN_SIZE);
    buffer_add_text(record, task->name);
    buffer_add_text(record, task->type);
    buffer_add_text(record, task->group);
    buffer_add_text(record, task->shapes);
    spool_add(gathering->spool, lane,
              (struct spool_record){(uint64_t)task->begin_ns, 0, buffer_text(record)});
}

bool prof_tasks_next(struct spool_reader *reader, struct prof_task *task)
{
    struct spool_record record;
    if (!spool_next(reader, &record) || record.bytes.size < PLAIN_SIZE)
        return false;
    memcpy(task, record.bytes.data, PLAIN_SIZE);
    struct scanner in = scanner_over(record.bytes);
    in.at += PLAIN_SIZE;
    task->name = scan_text(&in);
    task->type = scan_text(&in);
    task->group = scan_text(&in);
    task->shapes = scan_text(&in);
    return true;
}

static bool holds(struct text text, const char *part)
{
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

static void take_task(struct gathering *gathering, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    struct text type = task->type.size ? task->type : task->name;
    if (task->kind == TASK_COMMUNICATION && text_starts_with(task->name, "hcom_") &&
        holds(task->name, "__")) {
        const char *end = memmem(task->name.data, task->name.size, "__", 2);
        type = (struct text){task->name.data, (size_t)(end + 1 - task->name.data)};
    }
    if (!task->time_is_doubtful)
        add(gathering, &(struct prof_task){task->device, task->kind, task->core, task->stream,
                                           task->issuing_step, task->begin_ns, event->time_ns,
                                           task->bytes, task->link, task->name, type});
}

size_t prof_name_collective(const struct collective *call, struct buffer *name)
{
    struct text operation = call->pattern == PATTERN_RECEIVE ? text_of("receive")
                            : call->pattern == PATTERN_SEND  ? text_of("send")
                                                             : call->operation;
    name->size = 0;
    buffer_add_string(name, "hcom_");
    for (size_t i = 0; i < operation.size; i++) {
        unsigned char letter = (unsigned char)operation.data[i];
        if (i && operation.data[i - 1] == '_')
            letter = (unsigned char)toupper(letter);
        buffer_add(name, &letter, letter != '_');
    }
    size_t type_size = name->size + 1;
    buffer_printf(name, "__%03u_%" PRId64 "_1", (unsigned)(text_stable_hash(call->group) % 1000),
                  MAX(call->sequence, 0));
    return type_size;
}

static void take_collective(struct gathering *gathering, const struct event *event)
{
    const struct msprof_survey *survey = gathering->survey;
    struct whole_call whole;
    if (!call_slices_take(&gathering->calls, event, &whole))
        return;
    const struct collective *call = &whole.call;
    int64_t begin_ns = whole_call_begin_ns(&whole);
    if (begin_ns < 0 || begin_ns > event->time_ns ||
        collective_is_on_device(call) == survey_is_of_cpu(survey) ||
        (survey->has_detail && !survey_was_detailed(survey, whole.step, begin_ns, event->time_ns)))
        return;
    size_t type_size = prof_name_collective(call, &gathering->name);
    struct text name = buffer_text(&gathering->name);
    add(gathering, &(struct prof_task){call->device, TASK_COMMUNICATION, .stream = call->stream,
                                       .step = whole.step, .begin_ns = begin_ns,
                                       .end_ns = event->time_ns, .bytes = call->bytes, .name = name,
                                       .type = {name.data, type_size}, .group = call->group});
}

/* These only lead to other operators, or wait for collectives, which have tasks of their own. */
static bool does_no_work(struct text name)
{
    return holds(name, "autograd::") || holds(name, "c10d") || text_starts_with(name, "gloo:") ||
           text_starts_with(name, "profiler::") || text_starts_with(name, "record_param_comms");
}

static void begin_operator(struct gathering *gathering, const struct event *event)
{
    uint32_t slot = event->span.slot;
    uint32_t outer = nesting_begin(&gathering->nesting, event->thread, slot);
    ARRAY_RESERVE(gathering->open, gathering->capacity, (size_t)slot + 1);
    bool is_inside = outer != NO_SLOT &&
                     (gathering->open[outer].is_task || gathering->open[outer].is_inside_task);
    gathering->open[slot] = (struct open_operator){
        is_inside, !is_inside && holds(event->span.name, "::") && !does_no_work(event->span.name)};
}

/* One without a namespace, such as a custom function, is a task only if it holds none. */
static void end_operator(struct gathering *gathering, const struct event *event)
{
    const struct span *span = &event->span;
    uint32_t outer = nesting_end(&gathering->nesting, event->thread, span->slot).outer;
    ARRAY_RESERVE(gathering->open, gathering->capacity, (size_t)span->slot + 1);
    struct open_operator open = gathering->open[span->slot];
    open.is_task |= !open.is_inside_task && !open.holds_task && !does_no_work(span->name);
    if (outer != NO_SLOT)
        gathering->open[outer].holds_task |= open.is_task || open.holds_task;
    if (open.is_task && !(span->flags & (SPAN_STILL_OPEN | SPAN_END_LOST)))
        add(gathering, &(struct prof_task){.kind = TASK_KERNEL,
                                           .stream = event->thread,
                                           .step = span->begin_step,
                                           .begin_ns = span->begin_ns,
                                           .end_ns = event->time_ns,
                                           .bytes = -1,
                                           .name = span->name,
                                           .type = span->name,
                                           .shapes = span->shapes});
}

void prof_tasks_gather(const struct msprof_survey *survey, struct spool *spool)
{
    struct gathering gathering = {survey, spool};
    bool takes_operators = survey_is_of_cpu(survey) && !survey->has_tasks;
    struct cursor *cursor =
        survey->source->read(survey->source, survey->process, &survey->selection);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_DEVICE_TASK)
            take_task(&gathering, &event);
        else if (event.kind == EVENT_COLLECTIVE && !survey->has_communication_tasks)
            take_collective(&gathering, &event);
        else if ((event.kind == EVENT_SPAN_BEGIN || event.kind == EVENT_SPAN_END) &&
                 event.span.kind == SPAN_OPERATOR && takes_operators)
            (event.kind == EVENT_SPAN_BEGIN ? begin_operator : end_operator)(&gathering, &event);
    }
    cursor->close(cursor);
    call_slices_free(&gathering.calls);
    nesting_free(&gathering.nesting);
    buffer_free(&gathering.record);
    buffer_free(&gathering.name);
    free(gathering.open);
}
