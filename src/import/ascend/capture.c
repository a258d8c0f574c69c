#include "import/ascend/capture.h"

#include <ctype.h>
#include <stdlib.h>

#include "model/cores.h"

#define MAX_OPERATORS (1 << 19)
#define MAX_NAME_BYTES (32 << 20)
/* Old tables round a task's start differently from the timeline. */
#define SAME_TASK_NS NS_PER_US

static bool is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

static bool holds(struct text text, const char *part)
{
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

static bool is_collective_core(struct text core)
{
    return is(core, "HCCL") || is(core, "COMMUNICATION");
}

bool is_collective_row(struct text name, struct text core)
{
    return text_starts_with(name, "hcom_") || (is_collective_core(core) && !holds(name, "Kernel"));
}

void capture_learn_operator(struct capture *capture, struct text name, struct text type,
                            struct text core)
{
    size_t known = capture->operator_names.count;
    if (known == MAX_OPERATORS ||
        capture->operator_names.bytes.size + capture->type_names.bytes.size > MAX_NAME_BYTES) {
        notes_add(capture->notes, "Operators have so many names that some are listed by name, and "
                                  "not by type.");
    } else if (table_add(&capture->operator_names, name) == known) {
        ARRAY_RESERVE(capture->operators, capture->operator_capacity, known + 1);
        capture->operators[known].type = table_add(&capture->type_names, type);
        capture->operators[known].core = table_add(&capture->type_names, core);
    }
}

static bool is_computing_core(struct text core)
{
    static const char *const prefixes[] = {"AI", "MIX_", "KERNEL_", "DSA", "DVPP"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(core, prefixes[i]))
            return true;
    return false;
}

/* A task that runs no operator is named after its own type, as in EVENT_WAIT or "Notify Wait". */
static bool is_named_for_an_operator(const struct ascend_task *task)
{
    bool has_lower_case = false;
    for (size_t i = 0; i < task->name.size; i++)
        has_lower_case |= islower((uint8_t)task->name.data[i]) != 0;
    return has_lower_case && task->core.size && !holds(task->name, " ") &&
           !text_equal(task->name, task->core) && !is(task->name, "Reduce_Inline");
}

static enum task_kind kind_of(const struct ascend_task *task)
{
    /* These carry out a collective, which has a task of its own for the whole. */
    if (is_collective_core(task->core) || text_starts_with(task->name, "hcom_") ||
        holds(task->name, "AicpuKernel") || holds(task->name, "AivKernel"))
        return TASK_OTHER;
    if (task->is_operator || is_computing_core(task->core))
        return TASK_KERNEL;
    if (text_starts_with(task->name, "MEMCPY") || text_starts_with(task->core, "Memcpy "))
        return TASK_COPY;
    if (text_starts_with(task->name, "MEMSET"))
        return TASK_SET;
    return is_named_for_an_operator(task) ? TASK_KERNEL : TASK_OTHER;
}

static bool admit(struct capture *capture, enum task_class class, int64_t begin_ns)
{
    if (capture->fed[class].covered_ns && begin_ns <= capture->fed[class].covered_ns)
        return false;
    capture->fed[class].count++;
    capture->fed[class].latest_ns = MAX(capture->fed[class].latest_ns, begin_ns);
    return true;
}

void capture_next_file(struct capture *capture)
{
    for (int class = 0; class < CLASS_COUNT; class ++)
        if (capture->fed[class].count)
            capture->fed[class].covered_ns =
                saturating_add(capture->fed[class].latest_ns, SAME_TASK_NS);
}

static uint64_t link_of(const struct capture *capture, int64_t connection)
{
    return connection < 0 || connection >= UINT32_MAX
               ? 0
               : capture->link_salt + (uint64_t)connection + 1;
}

static void feed_mark(struct capture *capture, uint32_t thread, struct text name, int64_t time_ns)
{
    feed_event(capture->feed,
               &(struct event){EVENT_MARK, thread, .time_ns = time_ns, .mark = {name}});
}

void capture_task(struct capture *capture, const struct ascend_task *given)
{
    struct ascend_task task = *given;
    /* The profiler's own switches are no work of the job, and would stretch its time. */
    if (is(task.name, "PROFILING_ENABLE") || is(task.name, "PROFILING_DISABLE"))
        return feed_mark(capture, capture->main_thread, task.name, task.begin_ns);
    uint32_t known =
        task.type.size ? TABLE_MISSING : table_find(&capture->operator_names, task.name);
    if (known != TABLE_MISSING) {
        struct text core = table_text(&capture->type_names, capture->operators[known].core);
        task.type = table_text(&capture->type_names, capture->operators[known].type);
        task.core = core.size ? core : task.core;
        task.is_operator = true;
    }
    enum task_kind kind = kind_of(&task);
    if (!admit(capture, kind == TASK_KERNEL ? CLASS_KERNEL : CLASS_OTHER, task.begin_ns))
        return;
    /* A graph's tasks point to the call that built it, and not to the one that ran it. */
    struct device_task fed = {{capture->device_kind, task.device},
                              task.stream,
                              task.name,
                              task.type,
                              task.is_in_graph ? 0 : link_of(capture, task.connection),
                              task.begin_ns,
                              task.bytes > 0 ? task.bytes : -1,
                              .kind = kind,
                              .core = kind == TASK_KERNEL ? core_parse(task.core) : CORE_UNKNOWN};
    feed_event(capture->feed,
               &(struct event){EVENT_DEVICE_TASK, .time_ns = task.end_ns, .device_task = fed});
}

void capture_collective(struct capture *capture, const struct ascend_collective *collective)
{
    if (admit(capture, CLASS_COLLECTIVE, collective->begin_ns))
        groups_feed(&capture->groups, capture->feed, collective, capture->device_kind,
                    collective->is_in_graph ? 0 : link_of(capture, collective->connection));
}

void capture_call(struct capture *capture, uint32_t thread, struct text name, int64_t connection,
                  int64_t begin_ns, int64_t end_ns)
{
    struct span span = {.kind = SPAN_DEVICE_API,
                        .name = name,
                        .link = link_of(capture, connection),
                        .begin_ns = begin_ns};
    if (text_starts_with(name, "aclrtSynchronize"))
        span.activity = ACTIVITY_DEVICE_WAIT;
    feed_span(capture->feed, thread, &span, end_ns);
}

void capture_range(struct capture *capture, uint32_t thread, struct text name, int64_t begin_ns,
                   int64_t end_ns)
{
    if (begin_ns == end_ns)
        return feed_mark(capture, thread, name, begin_ns);
    if (is(name, "step start"))
        steps_add(&capture->steps, STEPS_OF_RANGES, (struct found_step){0, 0, begin_ns, end_ns});
    feed_span(capture->feed, thread,
              &(struct span){.kind = SPAN_RANGE, .name = name, .begin_ns = begin_ns}, end_ns);
}

void capture_counter(struct capture *capture, struct text name, struct text unit, int64_t time_ns,
                     int64_t value)
{
    feed_event(capture->feed,
               &(struct event){EVENT_COUNTER, .time_ns = time_ns, .counter = {name, unit, value}});
}

int capture_finish(struct capture *capture, struct error *err)
{
    struct kineto_threads *threads = &capture->framework.threads;
    if (framework_feed(&capture->framework, capture->feed, err) < 0)
        return -1;
    if (threads->has_stepping_thread)
        capture->main_thread = threads->stepping_thread;
    if (capture->steps.count && !threads->steps.has_marks)
        steps_feed(&capture->steps, capture->feed);
    else if (capture->framework.lanes.count)
        kineto_steps_flush(&threads->steps, capture->feed, capture->framework.begin_ns);
    groups_note(&capture->groups, capture->notes);
    return pools_feed(&capture->pools, capture->feed, capture->main_thread, capture->notes, err);
}

void capture_free(struct capture *capture)
{
    framework_free(&capture->framework);
    groups_free(&capture->groups);
    steps_free(&capture->steps);
    pools_free(&capture->pools);
    table_free(&capture->operator_names);
    table_free(&capture->type_names);
    free(capture->operators);
}
