#include "probes/cuda/activity.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "probes/cuda/buffers.h"
#include "recorder/devices.h"
#include "recorder/record.h"
#include "recorder/recorder.h"

#define RECORDS_PER_PAUSE 256
#define NAME_IN(names, index, other) \
    ((index) < COUNT_OF(names) && (index) ? (names)[index] : (other))

/* In torch.profiler's words, so that tables can be laid side by side. */
static const char *const directions[] = {
    [COPY_HOST_TO_DEVICE] = "HtoD",  [COPY_DEVICE_TO_HOST] = "DtoH",
    [COPY_HOST_TO_ARRAY] = "HtoA",   [COPY_ARRAY_TO_HOST] = "AtoH",
    [COPY_ARRAY_TO_ARRAY] = "AtoA",  [COPY_ARRAY_TO_DEVICE] = "AtoD",
    [COPY_DEVICE_TO_ARRAY] = "DtoA", [COPY_DEVICE_TO_DEVICE] = "DtoD",
    [COPY_HOST_TO_HOST] = "HtoH",    [COPY_PEER_TO_PEER] = "PtoP",
};
static const char *const memories[] = {
    [IN_PAGEABLE] = "Pageable",
    [IN_PINNED] = "Pinned",
    [IN_DEVICE] = "Device",
    [IN_ARRAY] = "Array",
    [IN_MANAGED] = "Managed",
    [IN_DEVICE_STATIC] = "Device Static",
    [IN_MANAGED_STATIC] = "Managed Static",
};

static int64_t offset_ns;
static uint32_t own_thread;
static uint64_t untimed;

/* CUPTI's clock is mostly CLOCK_REALTIME, but not under WSL or once a client has replaced it. */
static int64_t clock_offset(void)
{
    int64_t best_ns = devices_realtime_offset(), least_ns = INT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t theirs = 0;
        int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
        bool works = cupti.GetTimestamp(&theirs) == RESULT_OK && theirs;
        int64_t took_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;
        if (works && took_ns < least_ns) {
            least_ns = took_ns;
            best_ns = (int64_t)((uint64_t)(before_ns + took_ns / 2) - theirs);
        }
    }
    return best_ns;
}

static int64_t our_time(uint64_t theirs)
{
    return (int64_t)(theirs + (uint64_t)offset_ns);
}

static void take_task(struct device_task task, uint64_t start, uint64_t end)
{
    /* It was unfinished at a forced flush, or CUPTI had no device memory for its times. */
    if (!start || !end) {
        untimed++;
        return;
    }
    task.device.kind = DEVICE_CUDA;
    task.type = text_of("");
    task.begin_ns = our_time(start);
    record_device_task(&task, our_time(end));
}

static bool is_nccls(const char *name)
{
    if (text_starts_with(text_of(name), "_Z"))
        name += 2 + strspn(name + 2, "0123456789");
    return text_starts_with(text_of(name), "nccl");
}

static void take_kernel(const struct cupti_kernel *kernel)
{
    const char *name = kernel->name ? kernel->name : "(unnamed kernel)";
    take_task((struct device_task){.device.index = kernel->device,
                                   .stream = kernel->stream,
                                   .name = text_of(name),
                                   .link = kernel->correlation,
                                   .bytes = -1,
                                   .kind = is_nccls(name) ? TASK_COMMUNICATION : TASK_KERNEL},
              kernel->start, kernel->end);
}

static void take_copy(const struct cupti_copy *copy)
{
    char name[64];
    snprintf(name, sizeof name, "Memcpy %s (%s -> %s)",
             NAME_IN(directions, copy->direction, "Unknown"),
             NAME_IN(memories, copy->from, "Unknown"), NAME_IN(memories, copy->to, "Unknown"));
    uint32_t link = copy->kind == KIND_PEER_COPY ? copy->peer_correlation : copy->correlation;
    take_task((struct device_task){.device.index = copy->device,
                                   .stream = copy->stream,
                                   .name = text_of(name),
                                   .link = link,
                                   .bytes = (int64_t)MIN(copy->bytes, INT64_MAX),
                                   .kind = TASK_COPY},
              copy->start, copy->end);
}

static void take_set(const struct cupti_set *set)
{
    char name[32];
    snprintf(name, sizeof name, "Memset (%s)", NAME_IN(memories, set->memory, "Unknown"));
    take_task((struct device_task){.device.index = set->device,
                                   .stream = set->stream,
                                   .name = text_of(name),
                                   .link = set->correlation,
                                   .bytes = (int64_t)MIN(set->bytes, INT64_MAX),
                                   .kind = TASK_SET},
              set->start, set->end);
}

/* Triton and cuBLAS launch through the driver. Its other calls are many, and say little. */
static bool launches_or_waits(const char *name)
{
    static const char *const words[] = {"Launch", "Memcpy", "Memset", "Synchronize"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i]))
            return true;
    return false;
}

/* PyTorch makes these around every operator. */
static bool is_bookkeeping(uint32_t id)
{
    return id == CALL_GET_DEVICE || id == CALL_SET_DEVICE || id == CALL_GET_LAST_ERROR;
}

static void take_call(const struct cupti_call *call)
{
    bool is_drivers = call->kind == KIND_DRIVER_CALL;
    if (call->thread == own_thread || (!is_drivers && is_bookkeeping(call->id)))
        return;
    const char *name = NULL;
    if (cupti.GetCallbackName(is_drivers ? DOMAIN_DRIVER : DOMAIN_RUNTIME, call->id, &name) ||
        !name)
        name = "(unnamed call)";
    if (is_drivers && !launches_or_waits(name))
        return;
    if (!call->start || !call->end) {
        untimed++;
        return;
    }
    /* Without suffixes such as _v7000 and _ptsz. */
    record_device_call((struct text){name, strcspn(name, "_")}, call->thread, call->correlation,
                       our_time(call->start), our_time(call->end));
}

static void take_record(const void *record)
{
    switch (*(const uint32_t *)record) {
    case KIND_KERNEL:
        return take_kernel(record);
    case KIND_COPY:
    case KIND_PEER_COPY:
        return take_copy(record);
    case KIND_SET:
        return take_set(record);
    case KIND_DRIVER_CALL:
    case KIND_RUNTIME_CALL:
        return take_call(record);
    }
}

/* Only the library knows the sizes of its records. */
static void take_buffer(uint8_t *buffer, size_t used)
{
    void *record = NULL;
    for (size_t count = 0; used && cupti.ActivityGetNextRecord(buffer, used, &record) == RESULT_OK;
         count++) {
        if (count % RECORDS_PER_PAUSE == 0)
            devices_wait_for_room();
        take_record(record);
    }
}

void activity_collect(void)
{
    offset_ns = clock_offset();
    own_thread = (uint32_t)syscall(SYS_gettid);
    untimed = 0;
    buffers_read(take_buffer);
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == RESULT_OK && dropped)
        recorder_note(
            "CUPTI dropped records, as its buffers were full. They count as lost events.");
    if (untimed)
        recorder_note("CUPTI gave no times for some CUDA work, such as what was unfinished when "
                      "recording ended. It counts as lost events.");
    record_losses(dropped + untimed);
}
