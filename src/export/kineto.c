#include "export/kineto.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/ranks/aligned.h"
#include "base/escape.h"
#include "base/files.h"
#include "export/begin_order.h"
#include "export/call_slices.h"
#include "export/kineto_args.h"
#include "model/tasks.h"

#define MAX_HELD_KERNELS 64
#define MAX_POOLS 64
#define MAX_NAMED_THREADS 65536
/* Above Linux's thread ids. Calls on the CPU overlap each other and their thread's operators. */
#define FIRST_CALL_LANE (1 << 23)
#define CALL_LANES 64

struct rank_file {
    const struct process *process;
    const struct selection *selection;
    struct buffer *out;
    int64_t base_ns, pid;
    struct buffer line, name;
    struct begin_order order;
    struct call_slices calls;
    struct map named_threads;
    int64_t lane_ends_ns[CALL_LANES];
    struct pool_totals pools[MAX_POOLS];
    size_t pool_count;
    /* A collective's kernel waits for the call, which finishes at the same time and describes it.
     */
    struct held_kernel {
        struct device_task task;
        struct buffer name;
    } held[MAX_HELD_KERNELS];
    size_t held_count;
    int64_t held_ns;
};

struct place {
    int64_t pid, tid;
};

static struct json begin_event(const struct rank_file *file, struct buffer *to, const char *type,
                               const char *category, struct text name, struct place place,
                               int64_t time_ns)
{
    struct json json = {to};
    buffer_add_string(to, ",\n");
    json_begin_object(&json, NULL);
    json_string(&json, "ph", type);
    if (category)
        json_string(&json, "cat", category);
    json_text(&json, "name", name);
    json_integer(&json, "pid", place.pid);
    json_integer(&json, "tid", place.tid);
    json_thousandths(&json, "ts", time_ns - file->base_ns);
    return json;
}

/* Leaves its `args` open, for end_event(). */
static struct json begin_slice(const struct rank_file *file, struct buffer *to,
                               const char *category, struct text name, struct place place,
                               int64_t begin_ns, int64_t end_ns)
{
    struct json json = begin_event(file, to, "X", category, name, place, begin_ns);
    json_thousandths(&json, "dur", end_ns - begin_ns);
    json_begin_object(&json, "args");
    return json;
}

static void end_event(struct json *json)
{
    json_end_object(json);
    json_end_object(json);
}

static void write_arrow(const struct rank_file *file, struct buffer *to, const char *category,
                        bool starts, uint64_t link, struct place place, int64_t time_ns)
{
    struct json json =
        begin_event(file, to, starts ? "s" : "f", category, text_of(category), place, time_ns);
    json_integer(&json, "id", (int64_t)(link & INT64_MAX));
    if (!starts)
        json_string(&json, "bp", "e");
    json_end_object(&json);
}

static struct text format_name(struct rank_file *file, const char *before, struct text middle,
                               const char *after)
{
    file->name.size = 0;
    buffer_add_string(&file->name, before);
    buffer_add(&file->name, middle.data, middle.size);
    buffer_add_string(&file->name, after);
    return buffer_text(&file->name);
}

static void name_thread(struct rank_file *file, const struct event *event)
{
    if (!event->thread_name.size || file->named_threads.count == MAX_NAMED_THREADS ||
        (*map_at(&file->named_threads, event->thread))++)
        return;
    struct json json = begin_event(file, file->out, "M", NULL, text_of("thread_name"),
                                   (struct place){file->pid, event->thread}, file->base_ns);
    file->name.size = 0;
    buffer_printf(&file->name, "thread %" PRIu32 " (%.*s)", event->thread,
                  (int)event->thread_name.size, event->thread_name.data);
    json_begin_object(&json, "args");
    json_text(&json, "name", buffer_text(&file->name));
    end_event(&json);
}

static bool is_chosen(const struct rank_file *file, int64_t step, int64_t begin_ns, int64_t end_ns)
{
    return selection_has_step(file->selection, step) &&
           selection_overlaps(file->selection, begin_ns, end_ns);
}

static const char *category_of_span(const struct span *span)
{
    return span->kind == SPAN_OPERATOR || span->kind == SPAN_BACKWARD_NODE ? "cpu_op"
           : span->kind == SPAN_DEVICE_API                                 ? "cuda_runtime"
           : span->kind == SPAN_FUNCTION                                   ? "python_function"
                                                                           : "user_annotation";
}

static void format_span(struct rank_file *file, const struct event *event)
{
    const struct span *span = &event->span;
    /* Steps and collectives are written from their own events. */
    if (!is_chosen(file, span->begin_step, span->begin_ns, event->time_ns) ||
        text_starts_with(span->name, "ProfilerStep#") || text_starts_with(span->name, "gloo:") ||
        text_starts_with(span->name, "mpi:"))
        return;
    struct text name = span->kind == SPAN_PHASE
                           ? format_name(file, "## ", text_of(phase_name(span->phase)), " ##")
                       : span->name.size ? span->name
                                         : text_of(span_kind_name(span->kind));
    struct place place = {file->pid, event->thread};
    struct json json = begin_slice(file, &file->line, category_of_span(span), name, place,
                                   span->begin_ns, event->time_ns);
    bool launches = span->kind == SPAN_DEVICE_API && span->link;
    if (launches)
        json_integer(&json, "correlation", (int64_t)(span->link & INT64_MAX));
    kineto_put_inputs(&json, span->shapes);
    end_event(&json);
    if (launches)
        write_arrow(file, &file->line, "ac2g", true, span->link, place, span->begin_ns);
    else if (span->link && (span->kind == SPAN_BACKWARD_NODE || span->flags & SPAN_LINK_SOURCE))
        write_arrow(file, &file->line, "fwdbwd", span->kind != SPAN_BACKWARD_NODE, span->link,
                    place, span->begin_ns);
}

static void write_step(struct rank_file *file, const struct event *event)
{
    const struct step *step = &event->summary;
    if (event->step == NO_STEP || step->count != 1 || step->source <= STEPS_BY_TIME ||
        step->flags & STEP_UNFINISHED ||
        !is_chosen(file, event->step, step->begin_ns, event->time_ns))
        return;
    file->name.size = 0;
    buffer_printf(&file->name, "ProfilerStep#%" PRId64, event->step);
    struct json json = begin_slice(file, file->out, "user_annotation", buffer_text(&file->name),
                                   (struct place){file->pid, step->thread ?: event->thread},
                                   step->begin_ns, event->time_ns);
    end_event(&json);
}

/* Holistic Trace Analysis tells what a task is by the start of its name. */
static const char *prefix_for(const struct device_task *task)
{
    bool is_nccl = text_starts_with(task->name, "nccl");
    if (task->kind == TASK_COMMUNICATION)
        return is_nccl ? "" : "ncclKernel_";
    if (task->kind == TASK_COPY)
        return text_starts_with(task->name, "Memcpy") ? "" : "Memcpy ";
    return task->kind == TASK_SET && !text_starts_with(task->name, "Memset") ? "Memset " : "";
}

static void write_task(struct rank_file *file, const struct device_task *task, int64_t end_ns,
                       const struct collective *call)
{
    const char *category = task->kind == TASK_COPY  ? "gpu_memcpy"
                           : task->kind == TASK_SET ? "gpu_memset"
                                                    : "kernel";
    struct place place = {task->device.index, task->stream};
    struct json json =
        begin_slice(file, file->out, category, format_name(file, prefix_for(task), task->name, ""),
                    place, task->begin_ns, end_ns);
    kineto_put_task(&json, task, end_ns);
    if (call)
        kineto_put_collective(&json, call);
    end_event(&json);
    if (task->link)
        write_arrow(file, file->out, "ac2g", false, task->link, place, task->begin_ns);
}

static void release_kernel(struct rank_file *file, size_t index, const struct collective *call)
{
    struct held_kernel released = file->held[index];
    write_task(file, &released.task, file->held_ns, call);
    file->held[index] = file->held[--file->held_count];
    file->held[file->held_count] = released;
}

static void release_kernels(struct rank_file *file)
{
    while (file->held_count)
        release_kernel(file, 0, NULL);
}

static void take_task(struct rank_file *file, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    if (!task_is_work(task) || !is_chosen(file, task->issuing_step, task->begin_ns, event->time_ns))
        return;
    if (task->kind != TASK_COMMUNICATION || file->held_count == MAX_HELD_KERNELS)
        return write_task(file, task, event->time_ns, NULL);
    struct held_kernel *held = &file->held[file->held_count++];
    held->name.size = 0;
    buffer_add(&held->name, task->name.data, task->name.size);
    held->task = *task;
    held->task.name = buffer_text(&held->name);
    file->held_ns = event->time_ns;
}

static int64_t take_lane(struct rank_file *file, int64_t begin_ns, int64_t end_ns)
{
    size_t lane = 0;
    while (lane + 1 < CALL_LANES && file->lane_ends_ns[lane] > begin_ns)
        lane++;
    file->lane_ends_ns[lane] = end_ns;
    return FIRST_CALL_LANE + (int64_t)lane;
}

static void take_call(struct rank_file *file, const struct event *event)
{
    struct whole_call whole;
    if (!call_slices_take(&file->calls, event, &whole))
        return;
    const struct collective *call = &whole.call;
    for (size_t i = 0; i < file->held_count; i++)
        if (file->held[i].task.stream == call->stream &&
            file->held[i].task.begin_ns == whole.started_ns)
            return release_kernel(file, i, call);
    bool on_device = collective_is_on_device(call);
    int64_t begin_ns = on_device ? whole.started_ns : whole.issued_ns;
    if (begin_ns < 0 || call->time_is_doubtful ||
        !is_chosen(file, whole.step, begin_ns, event->time_ns))
        return;
    struct place place = on_device
                             ? (struct place){call->device.index, call->stream}
                             : (struct place){file->pid, take_lane(file, begin_ns, event->time_ns)};
    const char *library = call->device.kind == DEVICE_NPU           ? "hccl:"
                          : on_device                               ? "nccl:"
                          : text_starts_with(call->timed_by, "mpi") ? "mpi:"
                                                                    : "gloo:";
    struct json json = begin_slice(
        file, file->out, on_device ? "gpu_user_annotation" : "user_annotation",
        format_name(file, library, call->operation, ""), place, begin_ns, event->time_ns);
    kineto_put_collective(&json, call);
    end_event(&json);
}

/* NULL for memory that PyTorch would not report. */
static struct pool_totals *find_pool(struct rank_file *file, struct pool_id id)
{
    size_t index = 0;
    while (index < file->pool_count && !pool_id_equal(file->pools[index].id, id))
        index++;
    if (id.kind != POOL_TENSOR || index == MAX_POOLS)
        return NULL;
    file->pool_count = MAX(file->pool_count, index + 1);
    file->pools[index].id = id;
    return &file->pools[index];
}

static void write_instant(struct rank_file *file, const struct event *event, struct text name,
                          const struct pool_totals *pool)
{
    if (!is_chosen(file, event->step, event->time_ns, event->time_ns))
        return;
    struct json json = begin_event(file, file->out, "i", "cpu_instant_event", name,
                                   (struct place){file->pid, event->thread}, event->time_ns);
    json_string(&json, "s", "t");
    json_begin_object(&json, "args");
    if (pool)
        kineto_put_memory(&json, event, pool);
    end_event(&json);
}

static void take_memory(struct rank_file *file, const struct event *event)
{
    struct pool_totals *pool =
        find_pool(file, event->kind == EVENT_POOL ? event->pool.id : event->allocation.pool);
    if (!pool)
        return;
    if (event->kind == EVENT_POOL) {
        *pool = event->pool;
    } else if (event->kind == EVENT_OUT_OF_MEMORY) {
        write_instant(file, event, text_of("[OutOfMemory]"), pool);
    } else if (event->allocation.bytes > 0) {
        int64_t bytes = event->allocation.bytes;
        pool->live_bytes =
            MAX(saturating_add(pool->live_bytes, event->kind == EVENT_FREE ? -bytes : bytes), 0);
        write_instant(file, event, text_of("[memory]"), pool);
    }
}

static void take_event(struct rank_file *file, const struct event *event)
{
    if (event->time_ns != file->held_ns)
        release_kernels(file);
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
        name_thread(file, event);
        return begin_order_begin(&file->order, event->span.slot, file->out);
    case EVENT_SPAN_END:
        file->line.size = 0;
        format_span(file, event);
        return begin_order_end(&file->order, event->span.slot, buffer_text(&file->line), file->out);
    case EVENT_STEP:
        return write_step(file, event);
    case EVENT_DEVICE_TASK:
        return take_task(file, event);
    case EVENT_COLLECTIVE:
        return take_call(file, event);
    case EVENT_MARK:
        return write_instant(file, event, event->mark.name, NULL);
    case EVENT_ALLOCATE:
    case EVENT_FREE:
    case EVENT_OUT_OF_MEMORY:
    case EVENT_POOL:
        return take_memory(file, event);
    default:
        break;
    }
}

/* Holistic Trace Analysis finds the rank by a text search, which needs the space before it. */
static void write_head(struct rank_file *file, int64_t world_size)
{
    const struct process *process = file->process;
    buffer_printf(file->out,
                  "{\"schemaVersion\": 1,\n\"distributedInfo\": {\"rank\": %" PRId64
                  ", \"world_size\": %" PRId64 "},\n\"baseTimeNanoseconds\": %" PRId64
                  ",\n\"host_name\": ",
                  process->rank, MAX(process->facts.world_size, world_size), file->base_ns);
    escape_json(file->out, text_of(process->host));
    buffer_printf(file->out,
                  ",\n\"traceEvents\": [\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%" PRId64
                  ",\"tid\":0,\"ts\":0,\"args\":{\"name\":\"rank %" PRId64 "\"}}",
                  file->pid, process->rank);
}

static void write_events(struct rank_file *file, struct source *source, struct output *out)
{
    /* A device runs a step's tasks after the step, and a pool's totals may be older than it. */
    struct cursor *cursor = source->read(source, file->process, &SELECT_EVERYTHING);
    for (struct event event; !out->write_errno && cursor->next(cursor, &event);) {
        take_event(file, &event);
        output_drain(out);
    }
    release_kernels(file);
    cursor->close(cursor);
    begin_order_finish(&file->order, file->out);
    buffer_add_string(file->out, "\n]}\n");
    for (struct whole_call whole; call_slices_take_open(&file->calls, &whole);)
        continue;
    for (size_t i = 0; i < MAX_HELD_KERNELS; i++)
        buffer_free(&file->held[i].name);
    map_free(&file->named_threads);
    buffer_free(&file->line);
    buffer_free(&file->name);
}

static int write_rank(const struct run_part *run, const struct process *process, int64_t world_size,
                      const char *directory, struct error *err)
{
    char *path = xasprintf("%s/rank-%" PRId64 ".json", directory, process->rank);
    struct output out;
    int result = output_open(&out, path, err);
    if (result == 0) {
        /* Readers take times as doubles, which hold ns only of small numbers. */
        int64_t begin_ns = source_attempt(run->source)->begin_ns;
        struct rank_file file = {process, run->selection, &out.pending,
                                 begin_ns - begin_ns % NS_PER_SECOND,
                                 process->id.pid > 0 ? process->id.pid : FIRST_CALL_LANE};
        write_head(&file, world_size);
        write_events(&file, run->source, &out);
        result = output_commit(&out, err);
    }
    output_close(&out);
    free(path);
    return result;
}

int kineto_write(const struct export_request *request, const char *directory, struct error *err)
{
    struct source *source = request->run.source;
    int64_t world_size = 0;
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            world_size = MAX(world_size, source->processes[i].rank + 1);
    if (!world_size)
        return error_set(err, "%s has no rank to write", request->run.name);
    if (files_make_directory(directory, err) < 0)
        return -1;
    source_align(source);
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role == ROLE_RANK &&
            selection_has_rank(request->run.selection, process->rank) &&
            write_rank(&request->run, process, world_size, directory, err) < 0)
            return -1;
    }
    return 0;
}
