/* A process's events as the rows of an msLeaks dump. */
#pragma once

#include "analysis/home_device.h"
#include "analysis/memory.h"
#include "export/msleaks/file.h"

/* Which rows, and what they hold. */
struct msleaks_dump_options {
    bool allocations, frees, launches, accesses;
    bool operators, kernels;
    bool owners, wastes;
    int64_t oom_blocks, python_depth, native_depth; /* 0 for none */
    bool all_devices, host;
    uint64_t devices; /* a bit for each */
};

/* `number` is as home_device_number() gives it. */
static inline bool msleaks_wants_device(const struct msleaks_dump_options *options,
                                        struct home_device home, int64_t number)
{
    if (options->host && (number < 0 || home.kind == DEVICE_CPU))
        return true;
    return number >= 0 && (options->all_devices || (number < 64 && options->devices >> number & 1));
}

/* "PTA", as in the column Event Type. */
const char *msleaks_pool_name(const struct process *process, enum pool pool);
/* `memory` is of the whole process. */
void msleaks_dump_write(struct msleaks_file *file, const struct msleaks_dump_options *options,
                        struct source *source, const struct memory *memory,
                        const struct selection *selection);
