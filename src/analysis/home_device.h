/* The device that a process works on, for tables that know a process only by a device's number. */
#pragma once

#include <stdlib.h>

#include "model/process.h"

struct home_device {
    enum device_kind kind;
    int64_t number; /* without an accelerator, the rank's */
};

static inline struct home_device home_device_of(const struct process *process)
{
    const char *colon = strchr(process->device, ':');
    if (!colon)
        return (struct home_device){DEVICE_CPU, process->rank};
    return (struct home_device){*process->device == 'c' ? DEVICE_CUDA : DEVICE_NPU,
                                strtol(colon + 1, NULL, 10)};
}

/* -1 for the host of an accelerator, which is also where a driver has memory on a CPU. */
static inline int64_t home_device_number(struct home_device home, struct pool_id pool)
{
    if (pool.device.kind != DEVICE_CPU)
        return pool.device.index;
    return home.kind == DEVICE_CPU && pool.kind != POOL_DRIVER ? home.number : -1;
}
