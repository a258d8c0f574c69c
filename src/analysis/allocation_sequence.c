#include "analysis/allocation_sequence.h"

#include "analysis/operator_calls.h"
#include "model/tasks.h"

struct kernel_launch {
    int64_t call;  /* the outer operator around it, or 0 */
    int64_t bytes; /* allocated from it to the next */
};

struct launched_kernel {
    uint32_t name;
    size_t launch, order;
};

struct sequence_pass {
    struct allocation_sequences *sequences;
    struct table *names;
    struct operator_calls calls;
    int64_t *call_bytes; /* by the number of the outer operator */
    struct kernel_launch *launches;
    struct launched_kernel *kernels;
    size_t call_capacity, launch_count, launch_capacity, kernel_count, kernel_capacity;
    struct map links; /* to launches */
};

static void append(struct allocation_sequence *sequence, uint32_t name, int64_t bytes)
{
    ARRAY_RESERVE(sequence->entries, sequence->capacity, sequence->count + 1);
    sequence->entries[sequence->count++] = (struct allocating_entry){name, bytes};
}

static void end_operator(struct sequence_pass *pass, const struct operator_call *call,
                         const struct span *span)
{
    if (span->flags & SPAN_END_LOST && !call->own_bytes && !call->outer_bytes)
        return;
    struct allocation_sequence *of = pass->sequences->of;
    if (call->is_outer) {
        append(&of[OUTER_OPERATORS], table_add(pass->names, span->name), call->outer_bytes);
        ARRAY_RESERVE(pass->call_bytes, pass->call_capacity, (size_t)call->number + 1);
        pass->call_bytes[call->number] = call->outer_bytes;
    }
    if (operator_call_is_innermost(call))
        append(&of[INNERMOST_OPERATORS], table_add(pass->names, span->name), call->own_bytes);
}

static size_t add_launch(struct sequence_pass *pass, const struct operator_call *call)
{
    ARRAY_RESERVE(pass->launches, pass->launch_capacity, pass->launch_count + 1);
    pass->launches[pass->launch_count].call = call ? call->number : 0;
    return pass->launch_count++;
}

static void add_kernel(struct sequence_pass *pass, const struct device_task *task)
{
    const uint64_t *launch = map_find(&pass->links, task->link);
    ARRAY_RESERVE(pass->kernels, pass->kernel_capacity, pass->kernel_count + 1);
    pass->kernels[pass->kernel_count] =
        (struct launched_kernel){table_add(pass->names, task->name),
                                 launch ? *launch : add_launch(pass, NULL), pass->kernel_count};
    pass->kernel_count++;
}

static void add_block(struct sequence_pass *pass, struct operator_call *call, int64_t bytes)
{
    operator_calls_charge(&pass->calls, call, bytes);
    pass->sequences->bytes = saturating_add(pass->sequences->bytes, bytes);
    if (pass->launch_count) {
        struct kernel_launch *last = &pass->launches[pass->launch_count - 1];
        last->bytes = saturating_add(last->bytes, bytes);
    }
}

static void take_event(struct sequence_pass *pass, const struct event *event,
                       const struct selection *selection)
{
    struct operator_call *call = operator_calls_take(&pass->calls, event);
    const struct device_task *task = &event->device_task;
    const struct allocation *block = &event->allocation;
    if (!selection_has_step(selection,
                            event->kind == EVENT_DEVICE_TASK ? task->issuing_step : event->step))
        return;
    if (event->kind == EVENT_SPAN_END && event_is_operators(event) && call)
        end_operator(pass, call, &event->span);
    else if (event->kind == EVENT_SPAN_BEGIN && event->span.kind == SPAN_DEVICE_API &&
             event->span.link)
        *map_at(&pass->links, event->span.link) = add_launch(pass, call);
    else if (event->kind == EVENT_DEVICE_TASK && task_is_a_kernel(task))
        add_kernel(pass, task);
    else if (event->kind == EVENT_ALLOCATE && block->pool.kind == POOL_TENSOR &&
             block->pool.device.kind == pass->sequences->home.kind)
        add_block(pass, call, MAX(block->bytes, 0));
}

static int by_launch(const void *left, const void *right)
{
    const struct launched_kernel *a = left, *b = right;
    if (a->launch != b->launch)
        return a->launch < b->launch ? -1 : 1;
    return COMPARE(a->order, b->order);
}

/*
 * A block goes to the first kernel of its operator. Where no kernel is known to have one, it goes
 * to the last that was launched before it.
 */
static void list_kernels(struct sequence_pass *pass)
{
    bool by_operator = false;
    for (size_t i = 0; i < pass->kernel_count; i++)
        by_operator |= pass->launches[pass->kernels[i].launch].call != 0;
    if (pass->kernel_count)
        qsort(pass->kernels, pass->kernel_count, sizeof *pass->kernels, by_launch);
    ARRAY_RESERVE(pass->call_bytes, pass->call_capacity, (size_t)pass->calls.count + 1);
    for (size_t i = 0; i < pass->kernel_count; i++) {
        const struct launched_kernel *kernel = &pass->kernels[i];
        int64_t *call_bytes = &pass->call_bytes[pass->launches[kernel->launch].call];
        int64_t bytes = *call_bytes;
        *call_bytes = 0;
        size_t next = i + 1 < pass->kernel_count ? kernel[1].launch : pass->launch_count;
        for (size_t at = kernel->launch; !by_operator && at < next; at++)
            bytes = saturating_add(bytes, pass->launches[at].bytes);
        append(&pass->sequences->of[DEVICE_KERNELS], kernel->name, bytes);
    }
}

void allocation_sequences_read(struct allocation_sequences *sequences, struct source *source,
                               const struct process *process, const struct selection *selection,
                               struct table *names)
{
    *sequences = (struct allocation_sequences){home_device_of(process)};
    struct sequence_pass pass = {sequences, names};
    struct cursor *cursor = source->read(source, process, selection);
    for (struct event event; cursor->next(cursor, &event);)
        take_event(&pass, &event, selection);
    cursor->close(cursor);
    list_kernels(&pass);
    operator_calls_free(&pass.calls);
    free(pass.call_bytes);
    free(pass.launches);
    free(pass.kernels);
    map_free(&pass.links);
}

void allocation_sequences_free(struct allocation_sequences *sequences)
{
    for (int kind = 0; kind < SEQUENCE_KIND_COUNT; kind++)
        free(sequences->of[kind].entries);
}
