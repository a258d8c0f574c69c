#include "probes/ascend/mspti_records.h"

#include "model/cores.h"
#include "probes/ascend/mspti_layout.h"
#include "probes/ascend/operator_types.h"
#include "probes/ascend/periods.h"
#include "recorder/devices.h"

static int64_t our_time(const struct mspti_batch *batch, uint64_t theirs)
{
    return saturating_add((int64_t)MIN(theirs, (uint64_t)INT64_MAX), batch->offset_ns);
}

static struct text name_of(const char *name)
{
    return text_of(name && *name ? name : "(unnamed)");
}

static struct device device_of(const struct mspti_batch *batch, uint32_t index)
{
    return index == MSPTI_NO_DEVICE ? batch->device : devices_npu_of(index);
}

static void keep(struct mspti_batch *batch, struct device_task task, uint64_t start, uint64_t end)
{
    task.begin_ns = our_time(batch, start);
    if (!periods_want_task(task.begin_ns, task.link))
        return;
    task.type = operator_type_of(task.name);
    batch->kept_tasks++;
    record_device_task(&task, our_time(batch, end));
}

static void take_kernel(struct mspti_batch *batch, const struct mspti_kernel *kernel)
{
    struct device_task task = {
        device_of(batch, kernel->device), kernel->stream, name_of(kernel->name),
        .link = kernel->correlation,      .bytes = -1,    .kind = TASK_KERNEL};
    task.core = core_parse(name_of(kernel->core));
    /* HCCL's own, which wait for other ranks. The collective's record has their time too. */
    bool has_collectives = batch->kinds & (1U << MSPTI_COMMUNICATION | 1U << MSPTI_HCCL);
    if (strstr(task.name.data, "AicpuKernel") || strstr(task.name.data, "AivKernel"))
        task.kind = has_collectives ? TASK_OTHER : TASK_COMMUNICATION;
    keep(batch, task, kernel->start, kernel->end);
}

static int64_t bytes_of(uint32_t data_type, uint64_t count)
{
    static const uint8_t sizes[] = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2, 16, 0, 1, 1, 1, 1};
    if (data_type >= COUNT_OF(sizes) || !sizes[data_type] || count > INT64_MAX / 16)
        return -1;
    return (int64_t)count * sizes[data_type];
}

static void take_communication(struct mspti_batch *batch, const struct mspti_communication *call)
{
    keep(batch,
         (struct device_task){device_of(batch, call->device), call->stream, name_of(call->name),
                              .link = call->correlation,
                              .bytes = bytes_of(call->data_type, call->count),
                              .kind = TASK_COMMUNICATION},
         call->start, call->end);
}

static void take_hccl(struct mspti_batch *batch, const struct mspti_hccl *call)
{
    keep(batch,
         (struct device_task){device_of(batch, call->device), call->stream, name_of(call->name),
                              .bytes = -1, .kind = TASK_COMMUNICATION},
         call->start, call->end);
}

/* These have the times of the host's call, which for an asynchronous one say nothing. */
static void take_copy(struct mspti_batch *batch, const struct mspti_copy *copy)
{
    static const char *const names[] = {"Memcpy", "", "Memcpy HtoD", "Memcpy DtoH", "Memcpy DtoD"};
    bool is_set = copy->kind == MSPTI_MEMSET;
    if (!is_set && copy->direction == MSPTI_COPY_HOST_TO_HOST)
        return;
    const char *name = names[copy->direction < COUNT_OF(names) ? copy->direction : 0];
    batch->has_async_copies |= copy->is_async;
    keep(batch,
         (struct device_task){device_of(batch, copy->device), copy->stream,
                              text_of(is_set ? "Memset" : name),
                              .bytes = copy->bytes > INT64_MAX ? -1 : (int64_t)copy->bytes,
                              .kind = is_set ? TASK_SET : TASK_COPY},
         copy->is_async ? copy->end : copy->start, copy->end);
}

static void take_call(const struct mspti_batch *batch, const struct mspti_call *call)
{
    /* A launch is named after its operator. CANN's tables call them all "launch". */
    bool is_node = call->kind == MSPTI_NODE_API;
    struct text name = is_node ? text_of("launch") : name_of(call->name);
    /* Every call carries the number of its thread's last launch, however old that is. */
    bool launches = is_node || call->kind == MSPTI_API || strstr(name.data, "Launch");
    uint64_t link = launches ? call->correlation : 0;
    int64_t begin_ns = our_time(batch, call->start);
    if (periods_want_call(begin_ns, link))
        record_device_call(name, call->thread, link, begin_ns, our_time(batch, call->end));
}

void mspti_record_take(struct mspti_batch *batch, const void *record)
{
    uint32_t kind;
    memcpy(&kind, record, sizeof kind);
    switch (kind) {
    case MSPTI_KERNEL:
        return take_kernel(batch, record);
    case MSPTI_COMMUNICATION:
        return take_communication(batch, record);
    case MSPTI_HCCL:
        return take_hccl(batch, record);
    case MSPTI_MEMCPY:
    case MSPTI_MEMSET:
        return take_copy(batch, record);
    case MSPTI_API:
    case MSPTI_ACL_API:
    case MSPTI_NODE_API:
    case MSPTI_RUNTIME_API:
        return take_call(batch, record);
    default:
        return;
    }
}
