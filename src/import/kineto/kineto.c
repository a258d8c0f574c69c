#include "import/kineto/kineto.h"

#include <inttypes.h>
#include <stdlib.h>

#include "import/kineto/device.h"
#include "import/kineto/memory.h"
#include "import/kineto/threads.h"

/* September 2001. No time that counts from "baseTimeNanoseconds" is as large. */
#define ABSOLUTE_FROM_NS (1000000000 * NS_PER_SECOND)
#define LARGEST_WORLD (1 << 20)
#define NAMED_THREAD (1U << 31)

enum category {
    IGNORED,
    OPERATOR,
    RANGE,
    FUNCTION,
    RUNTIME,
    KERNEL,
    COPY,
    SET,
    MTIA_TASK,
    ARROW,
    INSTANT,
};

#define CATEGORY(name, meaning)           \
    {                                     \
        {name, sizeof(name) - 1}, meaning \
    }

/* The names in capitals are those of early releases. */
static const struct {
    struct text name;
    enum category category;
} categories[] = {
    CATEGORY("cpu_op", OPERATOR),
    CATEGORY("ac2g", IGNORED),
    CATEGORY("cuda_runtime", RUNTIME),
    CATEGORY("kernel", KERNEL),
    CATEGORY("python_function", FUNCTION),
    CATEGORY("fwdbwd", ARROW),
    CATEGORY("cpu_instant_event", INSTANT),
    CATEGORY("user_annotation", RANGE),
    CATEGORY("cuda_driver", RUNTIME),
    CATEGORY("gpu_memcpy", COPY),
    CATEGORY("gpu_memset", SET),
    CATEGORY("mtia_runtime", RUNTIME),
    CATEGORY("mtia_ccp_events", MTIA_TASK),
    CATEGORY("xpu_runtime", RUNTIME),
    CATEGORY("xpu_driver", RUNTIME),
    CATEGORY("glow_runtime", RUNTIME),
    CATEGORY("privateuse1_runtime", RUNTIME),
    CATEGORY("privateuse1_driver", RUNTIME),
    CATEGORY("forward_backward", ARROW),
    CATEGORY("Operator", OPERATOR),
    CATEGORY("Runtime", RUNTIME),
    CATEGORY("Kernel", KERNEL),
    CATEGORY("Memcpy", COPY),
    CATEGORY("Memset", SET),
};

struct kineto_file {
    struct intake *intake;
    const char *path;
    struct feed *feed; /* from the first event on */
    bool continues_a_file, is_absolute, has_other_device, has_other_process;
    int64_t rank, world_size, pid, epoch_ns, first_ns;
    char host[sizeof((struct process *)0)->host];
    struct kineto_threads threads;
    struct kineto_calls calls;
    struct kineto_memory memory;
};

static enum category category_of(const struct trace_event *event)
{
    for (size_t i = 0; i < COUNT_OF(categories); i++)
        if (text_equal(event->category, categories[i].name))
            return categories[i].category;
    if (event->category.size)
        return IGNORED;
    /* Early releases gave memory no category, and torch.autograd.profiler gave none at all. */
    if (text_equal(event->name, text_of("[memory]")))
        return INSTANT;
    return text_equal(event->pid.text, text_of("CPU functions")) ? OPERATOR : IGNORED;
}

static uint32_t thread_of(const struct trace_event *event)
{
    int64_t number;
    if (json_to_integer(event->tid, &number))
        return (uint32_t)llabs(number);
    return event->tid.text.size ? NAMED_THREAD | (uint32_t)text_stable_hash(event->tid.text) : 0;
}

/* Of WORKER.TIME.pt.trace.json, as tensorboard_trace_handler names its files; else all of it. */
static size_t size_of_worker(const char *path)
{
    const char *suffix = strstr(path, ".pt.trace.json");
    const char *dot = suffix ? memrchr(path, '.', (size_t)(suffix - path)) : NULL;
    return dot && dot + 1 + strspn(dot + 1, "0123456789") == suffix ? (size_t)(dot - path)
                                                                    : strlen(path);
}

static void describe_process(const struct kineto_file *file)
{
    struct process *process = feed_process(file->feed);
    if (file->rank >= 0)
        process->facts.rank = file->rank;
    if (file->world_size > 0)
        process->facts.world_size = file->world_size;
    if (file->pid >= 0)
        process->id.pid = file->pid;
    STRING_COPY(process->host, file->host);
    STRING_COPY(process->facts.framework, "PyTorch");
}

/* A profiler with a schedule writes a file for each cycle. They are one process's. */
static void open_feed(struct kineto_file *file, int64_t time_ns)
{
    struct buffer key = {0};
    buffer_printf(&key, "kineto %" PRId64 " %" PRId64 " %s ", file->rank, file->pid, file->host);
    if (file->rank < 0)
        buffer_add(&key, file->path, size_of_worker(file->path));
    file->feed = intake_feed(file->intake, buffer_text(&key));
    const struct process *earlier = feed_process(file->feed);
    file->continues_a_file = earlier->end_ns > 0 && time_ns > earlier->end_ns;
    if (earlier->end_ns > 0 && !file->continues_a_file) {
        buffer_printf(&key, " apart %s", file->path);
        file->feed = intake_feed(file->intake, buffer_text(&key));
    }
    buffer_free(&key);
    file->is_absolute = time_ns >= ABSOLUTE_FROM_NS;
    file->first_ns = time_ns;
    describe_process(file);
}

static void take_instant(struct kineto_file *file, const struct kineto_record *record)
{
    struct text name = record->event->name;
    bool has_failed = text_equal(name, text_of("[OutOfMemory]"));
    if (has_failed || text_equal(name, text_of("[memory]")))
        kineto_memory_take(&file->memory, record, has_failed);
    else
        feed_event(record->feed, &(struct event){EVENT_MARK, record->thread,
                                                 .time_ns = record->begin_ns, .mark = {name}});
}

static void take_slice(struct kineto_file *file, const struct kineto_record *record,
                       enum category category)
{
    switch (category) {
    case OPERATOR:
    case RANGE:
        return kineto_threads_take_call(&file->threads, &file->calls, record,
                                        category == RANGE ? SPAN_RANGE : SPAN_OPERATOR);
    case FUNCTION:
        return kineto_threads_take_function(&file->threads, record);
    case RUNTIME:
        file->has_other_device |= text_starts_with(record->event->category, "xpu") ||
                                  text_starts_with(record->event->category, "privateuse1");
        return kineto_take_runtime_call(&file->calls, record);
    case KERNEL:
        return kineto_take_task(&file->calls, record, TASK_KERNEL);
    case COPY:
        return kineto_take_task(&file->calls, record, TASK_COPY);
    case SET:
        return kineto_take_task(&file->calls, record, TASK_SET);
    case MTIA_TASK:
        file->has_other_device = true;
        return kineto_take_task(&file->calls, record, kineto_mtia_task_kind(record->event->name));
    default:
        break;
    }
}

static int take_event(void *context, const struct trace_event *event, struct error *err)
{
    struct kineto_file *file = context;
    if (event->phase == 'M' && text_equal(event->name, text_of("thread_name")))
        kineto_threads_take_name(&file->threads, thread_of(event), trace_arg(event, "name").text);
    enum category category = category_of(event);
    bool is_instant = event->phase == 'i' || event->phase == 'I';
    bool is_arrow = category == ARROW && (event->phase == 's' || event->phase == 'f');
    if (category == IGNORED || !(event->phase == 'X' || is_instant || is_arrow))
        return 0;
    if (!event->has_time)
        return error_set(err, "the event has no \"ts\"");
    if (category == OPERATOR || category == RANGE || (category == RUNTIME && file->pid < 0)) {
        int64_t pid = json_integer_or(event->pid, -1);
        file->has_other_process |= file->pid >= 0 && pid != file->pid && category == OPERATOR;
        file->pid = file->pid < 0 ? pid : file->pid;
    }
    if (!file->feed)
        open_feed(file, event->time_ns);
    file->first_ns = MIN(file->first_ns, event->time_ns);
    struct kineto_record record = {event, file->feed, thread_of(event), event->time_ns,
                                   event->time_ns + MAX(event->duration_ns, 0)};
    if (is_arrow)
        kineto_threads_take_arrow(&file->threads, &record);
    else if (is_instant)
        take_instant(file, &record);
    else
        take_slice(file, &record, category);
    return 0;
}

static int64_t within_a_world(struct json_value value)
{
    int64_t number = json_integer_or(value, -1);
    return number >= 0 && number <= LARGEST_WORLD ? number : -1;
}

static int take_field(void *context, const struct json_member *field, struct error *err)
{
    (void)err;
    struct kineto_file *file = context;
    if (text_equal(field->key, text_of("baseTimeNanoseconds"))) {
        file->epoch_ns = json_integer_or(field->value, 0);
    } else if (text_equal(field->key, text_of("host_name"))) {
        text_copy(file->host, sizeof file->host, field->value.text);
    } else if (text_equal(field->key, text_of("distributedInfo"))) {
        file->rank = within_a_world(json_find(field->value, "rank"));
        file->world_size = within_a_world(json_find(field->value, "world_size"));
        kineto_groups_configure(&file->calls.groups, json_find(field->value, "pg_config"));
    }
    return 0;
}

static void finish(struct kineto_file *file)
{
    struct feed *feed = file->feed;
    struct process *process = feed_process(feed);
    describe_process(file);
    if (file->epoch_ns && !file->is_absolute)
        feed_set_epoch(feed, file->epoch_ns);
    kineto_threads_flush(&file->threads, feed);
    kineto_steps_flush(&file->threads.steps, feed, file->first_ns);
    kineto_calls_flush(&file->calls, feed);
    kineto_pauses_flush(&file->calls.pauses, feed);
    if (!file->continues_a_file)
        kineto_memory_feed_older(&file->memory, feed);
    else if (file->memory.pool_count)
        process_note(process, "Memory may be overstated: the profiler saw no frees between its "
                              "cycles. Import one cycle's files to be exact.");
    if (file->has_other_device)
        process_note(process, "Its device is no GPU of NVIDIA or AMD, though it is shown as cuda.");
    if (file->has_other_process)
        notes_add(intake_notes(file->intake),
                  "%s holds operators of several processes, which are read as one rank.",
                  file->path);
}

static int read_file(struct intake *intake, const char *path, struct error *err)
{
    struct kineto_file file = {intake, path, .rank = -1, .world_size = -1, .pid = -1};
    struct trace_visitor visitor = {take_event, take_field, &file};
    int result = trace_events_read(path, &visitor, intake_notes(intake), err);
    if (file.feed)
        finish(&file);
    else if (result == 0)
        notes_add(intake_notes(intake), "%s holds no operators or kernels.", path);
    kineto_threads_free(&file.threads);
    kineto_calls_free(&file.calls);
    kineto_memory_free(&file.memory);
    return result;
}

static bool knows_file(const char *path, struct text head)
{
    (void)path;
    static const char *const of_array[] = {"\"CPU functions\"", "\"external id\"", NULL};
    static const char *const of_header[] = {"\"deviceProperties\"", "\"distributedInfo\"",
                                            "\"baseTimeNanoseconds\"", NULL};
    static const char *const of_events[] = {
        "\"schemaVersion\"", "\"cpu_op\"",       "\"user_annotation\"", "\"python_function\"",
        "\"external id\"",   "\"cuda_runtime\"", "\"External id\"",     NULL};
    enum trace_form form = trace_head_form(head);
    if (form != TRACE_OBJECT)
        return form == TRACE_ARRAY && trace_head_has_any(head, of_array);
    /* A large job's groups may fill the whole head. */
    if (!trace_head_has(head, "\"traceEvents\""))
        return trace_head_has(head, "\"schemaVersion\"") && trace_head_has_any(head, of_header);
    return trace_head_has_any(head, of_header) || trace_head_has_any(head, of_events);
}

const struct importer kineto_importer = {"PyTorch profiler JSON", knows_file, NULL, read_file};
