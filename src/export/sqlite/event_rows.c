#include "export/sqlite/event_rows.h"

#include "analysis/host_readings.h"
#include "export/sqlite/collective_rows.h"
#include "export/sqlite/memory_rows.h"
#include "export/sqlite/span_rows.h"
#include "model/cores.h"
#include "model/parts.h"
#include "model/tasks.h"

#define RANKS_ONLY \
    (SQL_BIT(SQL_STEPS) | SQL_BIT(SQL_MEMORY_STEPS) | SQL_BIT(SQL_MEMORY_SITE_CHANGES))
/* What these hold begins before the chosen part of a run, or ends after it. */
#define NEED_EVERYTHING                                                                          \
    (SQL_BIT(SQL_MEMORY_STEPS) | SQL_BIT(SQL_MEMORY_SITE_CHANGES) | SQL_BIT(SQL_MEMORY_BLOCKS) | \
     SQL_BIT(SQL_COLLECTIVES) | SQL_BIT(SQL_DEVICE_TASKS) | SQL_BIT(SQL_STACKS) |                \
     SQL_BIT(SQL_SPANS) | SQL_BIT(SQL_THREADS))
#define FROM_EVENTS                                                              \
    (RANKS_ONLY | NEED_EVERYTHING | SQL_BIT(SQL_MARKS) | SQL_BIT(SQL_COUNTERS) | \
     SQL_BIT(SQL_SAMPLES) | SQL_BIT(SQL_BLOCKING_CALLS))

struct pass {
    struct filling *filling;
    struct span_rows spans;
    struct collective_rows collectives;
    struct memory_rows memory;
    struct stacks stacks;
    struct map thread_names; /* to the last of `names`, from 1 */
    struct table names;
};

static void write_step(struct filling *filling, const struct event *event)
{
    const struct step *step = &event->summary;
    if (event->step == NO_STEP || !filling_takes_step(filling, event) ||
        !row_begin_owned(filling, SQL_STEPS))
        return;
    cell_integer(filling, event->step);
    cell_integer(filling, first_step_of(event));
    cell_integer(filling, step->count);
    cells_interval(filling, step->begin_ns, event->time_ns);
    cell_integer(filling, !(step->flags & STEP_UNFINISHED));
    cell_integer(filling, step->flags & STEP_HOLDS_START_UP || step->phase_ns[PHASE_COMPILE]);
    cell_integer(filling,
                 !!(step->flags & (STEP_DETAILED | STEP_PARTLY_DETAILED | STEP_DETAIL_AGED)));
    cell_integer(filling, !!(step->flags & STEP_LOST_EVENTS));
    static const enum phase phases[] = {PHASE_LOADER,    PHASE_FORWARD, PHASE_BACKWARD,
                                        PHASE_OPTIMIZER, PHASE_COMPILE, PHASE_NONE};
    _Static_assert(COUNT_OF(phases) == PHASE_COUNT && PART_COUNT == 7, "each has a column");
    for (size_t i = 0; i < PHASE_COUNT; i++)
        cell_duration(filling, step->phase_ns[phases[i]]);
    int64_t parts[PART_COUNT];
    parts_of_step(step, parts);
    for (size_t i = 0; i < PART_COUNT; i++)
        cell_duration(filling, parts[i]);
    bool is_scheduler_known = step->flags & STEP_SCHEDULER_KNOWN;
    cell_duration(filling, is_scheduler_known ? step->on_cpu_ns : -1);
    cell_duration(filling, is_scheduler_known ? step->throttled_ns : -1);
    row_end(filling);
}

static bool begin_threads_row(struct filling *filling, enum sql_table table,
                              const struct event *event, int64_t begin_ns)
{
    if (!filling_takes(filling, event->step, begin_ns, event->time_ns) ||
        !row_begin_owned(filling, table))
        return false;
    cell_integer(filling, event->thread);
    cell_optional(filling, event->step);
    return true;
}

static void write_mark(struct filling *filling, const struct event *event)
{
    if (!begin_threads_row(filling, SQL_MARKS, event, event->time_ns))
        return;
    cell_time(filling, event->time_ns);
    cell_text(filling, event->mark.name);
    row_end(filling);
}

static void write_sample(struct filling *filling, const struct event *event)
{
    static const char *const kinds[SAMPLE_KIND_COUNT] = {"cpu", "glance", "stall"};
    static const char *const states[THREAD_STATE_COUNT] = {"", "running", "sleeping", "in_io",
                                                           "stopped"};
    const struct sample *sample = &event->sample;
    if (!begin_threads_row(filling, SQL_SAMPLES, event, event->time_ns))
        return;
    cell_time(filling, event->time_ns);
    cell_string(filling, kinds[sample->kind]);
    cell_string(filling, states[sample->state]);
    cell_duration(filling, sample->kind == SAMPLE_STALL ? -1 : sample->weight_ns);
    cell_stack(filling, sample->stack);
    row_end(filling);
}

static void write_blocking_call(struct filling *filling, const struct event *event)
{
    const struct system_call *call = &event->system_call;
    if (!begin_threads_row(filling, SQL_BLOCKING_CALLS, event, call->begin_ns))
        return;
    cell_text(filling, call->name);
    cell_text(filling, call->file);
    cells_interval(filling, call->begin_ns, event->time_ns);
    cell_optional(filling, call->bytes);
    cell_stack(filling, call->stack);
    row_end(filling);
}

static void write_task(struct filling *filling, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    if (!filling_takes(filling, task->issuing_step, task->begin_ns, event->time_ns) ||
        !row_begin_owned(filling, SQL_DEVICE_TASKS))
        return;
    cell_optional(filling, task->issuing_step);
    cell_string(filling, device_label(task->device).text);
    cell_integer(filling, task->stream);
    cell_string(filling, task_kind_name(task->kind));
    cell_text(filling, task->name);
    cell_text(filling, task->type);
    cell_string(filling, core_name(task->core));
    if (task->time_is_doubtful)
        cells_interval(filling, -1, -1);
    else
        cells_interval(filling, task->begin_ns, event->time_ns);
    cell_optional(filling, task->bytes);
    cell_link(filling, task->link);
    row_end(filling);
}

static bool is_part_of_a_reading(const struct filling *filling, struct text name)
{
    enum host_counter counter;
    struct text device;
    return process_has_counters(filling->process) &&
           (text_is_listed(name, HOST_READING "," DEVICE_READING "," DEVICE_SYS_READING) ||
            host_counter_parse(name, &counter, &device));
}

static void write_counter(struct filling *filling, const struct event *event)
{
    if (!filling->tables[SQL_COUNTERS] || is_part_of_a_reading(filling, event->counter.name) ||
        !filling_takes(filling, event->step, event->time_ns, event->time_ns))
        return;
    row_begin_owned(filling, SQL_COUNTERS);
    cell_optional(filling, event->step);
    cell_time(filling, event->time_ns);
    cell_text(filling, event->counter.name);
    cell_text(filling, event->counter.unit);
    cell_optional(filling, event->counter.value);
    row_end(filling);
}

static void note_thread(struct pass *pass, const struct event *event)
{
    if (!event->thread || event->kind == EVENT_FRAME)
        return;
    uint64_t *name = map_at(&pass->thread_names, event->thread);
    if (event->thread_name.size)
        *name = (uint64_t)table_add(&pass->names, event->thread_name) + 1;
}

static void write_threads(struct pass *pass)
{
    struct filling *filling = pass->filling;
    for (size_t i = 0; i < pass->thread_names.capacity; i++) {
        const struct map_entry *thread = &pass->thread_names.entries[i];
        if (!thread->used)
            continue;
        row_begin_owned(filling, SQL_THREADS);
        cell_integer(filling, (int64_t)thread->key);
        if (thread->value)
            cell_text(filling, table_text(&pass->names, (uint32_t)thread->value - 1));
        row_end(filling);
    }
}

static void write_stacks(struct filling *filling, const struct stacks *stacks)
{
    for (uint32_t stack = 0; stack < stacks->capacity; stack++) {
        struct frame frame;
        if (!stacks_frame(stacks, stack, &frame))
            continue;
        row_begin(filling, SQL_STACKS);
        cell_stack(filling, stack);
        cell_stack(filling, frame.caller);
        cell_text(filling, frame.function);
        cell_text(filling, frame.file);
        cell_optional(filling, frame.line ? (int64_t)frame.line : -1);
        cell_integer(filling, frame.native);
        cell_place(filling, stacks, stack);
        row_end(filling);
    }
}

static void take(struct pass *pass, const struct event *event)
{
    struct filling *filling = pass->filling;
    if (filling->tables[SQL_THREADS])
        note_thread(pass, event);
    memory_rows_take(&pass->memory, event);
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END:
        if (filling->tables[SQL_SPANS])
            span_rows_take(&pass->spans, filling, event);
        break;
    case EVENT_COLLECTIVE:
        if (filling->tables[SQL_COLLECTIVES])
            collective_rows_take(&pass->collectives, filling, event);
        break;
    case EVENT_FRAME:
        if (filling->tables[SQL_STACKS])
            stacks_add(&pass->stacks, &event->frame);
        break;
    case EVENT_STEP:
        return write_step(filling, event);
    case EVENT_MARK:
        return write_mark(filling, event);
    case EVENT_DEVICE_TASK:
        return write_task(filling, event);
    case EVENT_COUNTER:
        return write_counter(filling, event);
    case EVENT_SAMPLE:
        return write_sample(filling, event);
    case EVENT_SYSTEM_CALL:
        return write_blocking_call(filling, event);
    default:
        break;
    }
}

void event_rows_write(struct filling *filling)
{
    const struct process *process = filling->process;
    bool is_rank = process->role == ROLE_RANK;
    uint32_t wanted = filling->wanted & FROM_EVENTS & (is_rank ? SQL_EVERY_TABLE : ~RANKS_ONLY);
    if (!wanted)
        return;
    const struct selection everything = SELECT_EVERYTHING;
    struct pass pass = {filling, .memory.filling = filling};
    struct cursor *cursor = filling->source->read(
        filling->source, process,
        wanted & NEED_EVERYTHING || !is_rank ? &everything : filling->selection);
    for (struct event event;
         !database_has_failed(filling->database) && cursor->next(cursor, &event);)
        take(&pass, &event);
    cursor->close(cursor);
    collective_rows_finish(&pass.collectives, filling);
    memory_rows_finish(&pass.memory);
    write_threads(&pass);
    write_stacks(filling, &pass.stacks);
    span_rows_free(&pass.spans);
    stacks_free(&pass.stacks);
    map_free(&pass.thread_names);
    table_free(&pass.names);
}

static void write_reading(void *context, const struct host_interval *interval)
{
    struct filling *filling = context;
    for (size_t i = 0; i < interval->series_count; i++) {
        const struct counter_series *series = &interval->series[i];
        if (!series->is_read)
            continue;
        enum measure measure = host_counter_measure(series->counter);
        row_begin_owned(filling, SQL_HOST_COUNTERS);
        cell_string(filling, filling->process->host);
        cells_interval(filling, interval->begin_ns, interval->end_ns);
        cell_string(filling, host_counter_name(series->counter));
        cell_string(filling, series->device);
        cell_string(filling, measure_unit(measure));
        cell_integer(filling, series->value);
        cell_optional(filling, measure_is_total(measure) ? series->growth : -1);
        row_end(filling);
    }
}

void event_rows_write_host_counters(struct filling *filling)
{
    if (filling->tables[SQL_HOST_COUNTERS])
        host_readings_walk(filling->source, filling->selection, filling->process, write_reading,
                           filling);
}
