/* The mspti tables of a dump: collectives, the job's own markers, kernels and runtime calls. */
#include "import/systrace/dump.h"

/* Apart from the correlation ids. */
#define MARKER_LINK (1ULL << 62)

struct feeding {
    struct dump *dump;
    uint32_t index;
    struct dump_process *process;
    uint64_t link;
    int64_t incomplete;
};

static void feed_on_host(struct feeding *feeding, const struct systrace_call *call,
                         struct span span)
{
    span.begin_ns = call->host.begin_ns;
    feed_span(feeding->process->feed, call->host.lane, &span,
              MAX(call->host.end_ns, call->host.begin_ns));
}

static void feed_task(struct feeding *feeding, const struct systrace_call *call,
                      struct device_task task)
{
    task.device = (struct device){DEVICE_NPU, call->device.owner};
    task.stream = call->device.lane;
    task.begin_ns = call->device.begin_ns;
    feeding->process->device = call->device.owner;
    feed_event(
        feeding->process->feed,
        &(struct event){EVENT_DEVICE_TASK, .time_ns = call->device.end_ns, .device_task = task});
}

static void feed_collective(struct feeding *feeding, const struct systrace_call *call)
{
    struct collective whole = matching_describe(&feeding->dump->matching, feeding->index, call);
    uint64_t link = call->host.begin_ns >= 0 ? ++feeding->link : 0;
    feeding->process->device = call->device.owner;
    if (link)
        feed_on_host(feeding, call,
                     (struct span){.kind = SPAN_DEVICE_API, .name = call->operation, .link = link});
    feed_device_collective(feeding->process->feed, &whole, link, call->device.begin_ns,
                           call->device.end_ns);
    /* Alone, these would show a device that never computes. */
    if (feeding->process->has_kernels)
        feed_task(feeding, call,
                  (struct device_task){.name = call->operation,
                                       .link = link,
                                       .bytes = whole.bytes,
                                       .kind = TASK_COMMUNICATION});
}

static bool is_of_this_launch(const struct feeding *feeding, const struct systrace_call *call)
{
    return MAX(call->host.begin_ns, call->device.end_ns) >= feeding->process->since_ns;
}

static void take_marker(void *context, const struct systrace_call *call)
{
    struct feeding *feeding = context;
    if (!is_of_this_launch(feeding, call))
        return;
    if (systrace_call_is_timed_collective(call))
        feed_collective(feeding, call);
    else if (call->operation.size || !call->name.size || !call_side_is_whole(&call->host))
        feeding->incomplete++;
    else if (call->host.end_ns > call->host.begin_ns)
        feed_on_host(feeding, call, (struct span){.kind = SPAN_RANGE, .name = call->name});
    else
        feed_event(feeding->process->feed,
                   &(struct event){EVENT_MARK, call->host.lane, .time_ns = call->host.begin_ns,
                                   .mark = {call->name}});
}

static void take_work(void *context, const struct systrace_call *call)
{
    struct feeding *feeding = context;
    uint64_t link = (uint64_t)call->id % MARKER_LINK;
    if (!is_of_this_launch(feeding, call))
        return;
    if (call->host.begin_ns >= 0)
        return feed_on_host(
            feeding, call,
            (struct span){.kind = SPAN_DEVICE_API, .name = call->name, .link = link});
    /* HCCL's own kernels wait for other ranks. The collective's marker has their time too. */
    bool is_hccl = strstr(call->name.data, "AicpuKernel") || strstr(call->name.data, "AivKernel");
    feed_task(feeding, call,
              (struct device_task){.name = call->name,
                                   .type = call->kernel_type,
                                   .link = link,
                                   .bytes = -1,
                                   .kind = is_hccl ? TASK_OTHER : TASK_KERNEL});
}

int dump_feed_table(struct dump *dump, uint32_t process, const struct systrace_file *file,
                    struct error *err)
{
    uint64_t file_number = (uint64_t)(file - dump->files.items);
    struct feeding feeding = {dump, process, &dump->processes[process],
                              MARKER_LINK | file_number << 32};
    int result = systrace_calls_read(file->path, file->kind,
                                     file->kind == SYSTRACE_MARKERS ? take_marker : take_work,
                                     &feeding, dump->notes, err);
    if (feeding.incomplete)
        process_note(feed_process(feeding.process->feed),
                     "Markers that lack a name or a time are left out, as those at the edges of a "
                     "recording do.");
    return result;
}
