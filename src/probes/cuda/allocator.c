#include "probes/cuda/allocator.h"

#include <stdlib.h>

#include "probes/cuda/session.h"
#include "probes/python/lifetime.h"
#include "recorder/blocks.h"
#include "recorder/cost.h"
#include "recorder/recorder.h"
#include "recorder/stacks.h"
#include "recorder/symbols.h"

#define REPORT_BLOCK "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define C10_CUDA 1
/* A reserve that has not changed is repeated now and then, in case its record was lost. */
#define REPORTS_PER_RESERVE 1024

struct c10_device {
    int8_t type, index;
};

/* Each is guarded by the allocator's own lock for that device. */
static struct {
    size_t bytes;
    uint32_t reports;
} reserves[INT8_MAX + 1];

static bool is_recorded(struct c10_device device)
{
    if (device.type != C10_CUDA || device.index < 0 || recorder_is_paused())
        return false;
    /* Lets `ctl` order level kernel in a run that began without injection. */
    cupti_session_offer();
    /* What the job still held at its end is the answer, and shutdown would wipe it. */
    return !python_is_shutting_down() && (LIKELY(recorder_attachment->ring) || recorder_attach());
}

static struct pool_id pool_of(struct c10_device device)
{
    return (struct pool_id){{DEVICE_CUDA, (uint32_t)device.index}, POOL_TENSOR};
}

static void take_reserve(struct pool_id pool, size_t bytes)
{
    uint32_t index = pool.device.index;
    if (reserves[index].reports++ % REPORTS_PER_RESERVE == 0 || reserves[index].bytes != bytes)
        record_reserve(pool, bytes);
    reserves[index].bytes = bytes;
}

static void take_allocation(struct pool_id pool, void *block, int64_t bytes)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    record_allocation(pool, (uintptr_t)block, (uint64_t)bytes, stack_current());
    cost_end(COST_ALWAYS, began_ns);
}

/* `bytes` is negative for a free. The allocator's lock keeps a reused address in order. */
EXPORTED void on_block(void *block, int64_t bytes, size_t allocated, size_t reserved,
                       struct c10_device device) __asm__(REPORT_BLOCK);
void on_block(void *block, int64_t bytes, size_t allocated, size_t reserved,
              struct c10_device device)
{
    static void *_Atomic real;
    if (is_recorded(device)) {
        struct pool_id pool = pool_of(device);
        if (bytes < 0)
            record_free(pool, (uintptr_t)block);
        if (!source_is_off(SOURCE_MEMORY)) {
            take_reserve(pool, reserved);
            if (bytes > 0)
                take_allocation(pool, block, bytes);
        }
    }
    __typeof__(on_block) *report = symbol_cached(&real, REPORT_BLOCK);
    if (report)
        report(block, bytes, allocated, reserved, device);
}

/* It comes once the allocator has emptied its cache and tried again. */
EXPORTED void on_failure(int64_t bytes, size_t allocated, size_t reserved,
                         struct c10_device device) __asm__(REPORT_FAILURE);
void on_failure(int64_t bytes, size_t allocated, size_t reserved, struct c10_device device)
{
    static void *_Atomic real;
    if (is_recorded(device)) {
        record_reserve(pool_of(device), reserved);
        reserves[device.index].bytes = reserved;
        record_out_of_memory(pool_of(device), (uint64_t)bytes, stack_current());
    }
    __typeof__(on_failure) *report = symbol_cached(&real, REPORT_FAILURE);
    if (report)
        report(bytes, allocated, reserved, device);
}

static bool variable_holds(const char *name, const char *word)
{
    const char *value = getenv(name);
    return value && strstr(value, word);
}

void cuda_allocator_check_settings(void)
{
    if (variable_holds("PYTORCH_CUDA_ALLOC_CONF", "cudaMallocAsync") ||
        variable_holds("PYTORCH_ALLOC_CONF", "cudaMallocAsync"))
        recorder_note(
            "CUDA memory is not recorded: the backend cudaMallocAsync reports no blocks.");
    else if (variable_holds("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"))
        recorder_note("CUDA memory is not recorded: PYTORCH_NO_CUDA_MEMORY_CACHING turns off the "
                      "allocator that reports blocks.");
}
