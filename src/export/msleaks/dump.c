#include "export/msleaks/dump.h"

#include "export/msleaks/dumper.h"
#include "model/tasks.h"

#define STEP_RANGE "step start"
/* Calls of a runtime that start no kernel are never asked for again. */
#define MAX_WAITING_LAUNCHES (1 << 20)

static void put_work(struct dumper *dumper, struct msleaks_row row)
{
    row.device = dumper->home.number;
    if (msleaks_wants_device(dumper->options, dumper->home, row.device))
        msleaks_file_put(dumper->file, row);
}

static void take_operator(struct dumper *dumper, const struct event *event)
{
    const struct msleaks_dump_options *options = dumper->options;
    const struct operator_call *call = dumper->lives.call;
    bool ends = event->kind == EVENT_SPAN_END, is_cpu = dumper->home.kind == DEVICE_CPU;
    /* On a device, they say which kernel a block is for. */
    bool is_listed = call->is_outer && (options->operators || !is_cpu);
    struct msleaks_row row = {"OP_LAUNCH", ends ? "ATEN_END" : "ATEN_START", event->span.name,
                              .time_ns = event->time_ns, event->thread};
    if (is_listed)
        put_work(dumper, row);
    if (!ends || !is_cpu || !options->kernels || !operator_call_is_innermost(call) ||
        !msleaks_wants_device(options, dumper->home, dumper->home.number))
        return;
    msleaks_file_attribute(dumper->file, "streamId", "0");
    msleaks_file_attribute(dumper->file, "taskId", "%" PRId64, dumper->tasks++);
    if (!is_listed)
        msleaks_file_attribute(dumper->file, "end", "%" PRId64, event->time_ns);
    row.event = row.type = "KERNEL_LAUNCH";
    row.time_ns = event->span.begin_ns;
    put_work(dumper, row);
}

static void take_launch(struct dumper *dumper, const struct event *event)
{
    if (dumper->launch_times.count == MAX_WAITING_LAUNCHES) {
        map_free(&dumper->launch_times);
        map_free(&dumper->launch_threads);
    }
    *map_at(&dumper->launch_times, event->span.link) = (uint64_t)event->time_ns;
    *map_at(&dumper->launch_threads, event->span.link) = event->thread;
}

static void take_kernel(struct dumper *dumper, const struct event *event)
{
    static const char *const types[] = {"KERNEL_LAUNCH", "KERNEL_EXECUTE_START",
                                        "KERNEL_EXECUTE_END"};
    const struct device_task *task = &event->device_task;
    const uint64_t *launch_ns = map_find(&dumper->launch_times, task->link);
    const uint64_t *thread = map_find(&dumper->launch_threads, task->link);
    int64_t times[] = {launch_ns ? (int64_t)*launch_ns : task->begin_ns, task->begin_ns,
                       event->time_ns};
    if (!msleaks_wants_device(dumper->options, dumper->home, task->device.index))
        return;
    for (size_t i = 0; i < (task->time_is_doubtful ? 1 : COUNT_OF(types)); i++) {
        msleaks_file_attribute(dumper->file, "streamId", "%u", task->stream);
        msleaks_file_attribute(dumper->file, "taskId", "%" PRId64, dumper->tasks);
        msleaks_file_put(dumper->file,
                         (struct msleaks_row){"KERNEL_LAUNCH", types[i], task->name,
                                              .time_ns = times[i], thread ? (uint32_t)*thread : 0,
                                              task->device.index});
    }
    dumper->tasks++;
    map_remove(&dumper->launch_times, task->link);
    map_remove(&dumper->launch_threads, task->link);
}

/* A range's rows are written together, once it has ended. */
static void put_range(struct dumper *dumper, const struct event *end, struct text name,
                      int64_t begin_ns)
{
    char closing[48];
    snprintf(closing, sizeof closing, "Range end from id %" PRId64, ++dumper->ranges);
    struct msleaks_row row = {"MSTX",      "Range_start",      name, .time_ns = begin_ns,
                              end->thread, dumper->home.number};
    msleaks_file_put(dumper->file, row);
    row.type = "Range_end";
    row.name = text_of(closing);
    row.time_ns = end->time_ns;
    msleaks_file_put(dumper->file, row);
}

static void take_step(struct dumper *dumper, const struct event *event)
{
    if (dumper->memory->process->step_source <= STEPS_BY_TIME ||
        event->summary.flags & STEP_UNFINISHED ||
        !(event->summary.flags & (STEP_DETAILED | STEP_PARTLY_DETAILED)))
        return;
    msleaks_file_attribute(dumper->file, "step", "%" PRId64, event->step);
    put_range(dumper, event, text_of(STEP_RANGE), event->summary.begin_ns);
}

static void take_span(struct dumper *dumper, const struct event *event)
{
    const struct span *span = &event->span;
    bool ends = event->kind == EVENT_SPAN_END;
    if (event_is_operators(event) && dumper->lives.call && dumper->options->launches)
        take_operator(dumper, event);
    else if (span->kind == SPAN_DEVICE_API && !ends && span->link && dumper->options->kernels)
        take_launch(dumper, event);
    else if (span->kind == SPAN_RANGE && ends && !text_equal(span->name, text_of(STEP_RANGE)))
        put_range(dumper, event, span->name, span->begin_ns);
}

static void take_event(struct dumper *dumper, const struct event *event)
{
    const struct msleaks_dump_options *options = dumper->options;
    dumper_take_memory(dumper, event);
    int64_t step = event->kind == EVENT_DEVICE_TASK ? event->device_task.issuing_step
                   : event->kind == EVENT_SPAN_END  ? event->span.begin_step
                                                    : event->step;
    if (!selection_has_step(dumper->selection, step))
        return;
    if (event->kind <= EVENT_SPAN_END)
        take_span(dumper, event);
    else if (event->kind == EVENT_STEP)
        take_step(dumper, event);
    else if (event->kind == EVENT_MARK)
        put_work(dumper, (struct msleaks_row){"MSTX", "Mark", event->mark.name,
                                              .time_ns = event->time_ns, event->thread});
    else if (event->kind == EVENT_DEVICE_TASK && options->launches && options->kernels &&
             task_is_a_kernel(&event->device_task))
        take_kernel(dumper, event);
}

void msleaks_dump_write(struct msleaks_file *file, const struct msleaks_dump_options *options,
                        struct source *source, const struct memory *memory,
                        const struct selection *selection)
{
    static const char *const kinds[DEVICE_KIND_COUNT] = {"cpu", "cuda", "npu"};
    const struct process *process = memory->process;
    struct dumper dumper = {file, options, memory, selection, home_device_of(process)};
    dumper_begin_memory(&dumper);
    file->pid = process->id.pid;
    struct msleaks_row system = {"SYSTEM", "START_TRACE", .time_ns = process->begin_ns,
                                 (uint32_t)process->id.pid, dumper.home.number};
    msleaks_file_attribute(file, "device", "%s", kinds[dumper.home.kind]);
    msleaks_file_attribute(file, "rank", "%" PRId64, process->rank);
    msleaks_file_put(file, system);

    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, process, &everything);
    for (struct event event; cursor->next(cursor, &event);)
        take_event(&dumper, &event);
    cursor->close(cursor);
    dumper_finish_memory(&dumper);
    system.type = "STOP_TRACE";
    system.time_ns = process->end_ns;
    msleaks_file_put(file, system);
    map_free(&dumper.launch_times);
    map_free(&dumper.launch_threads);
}
