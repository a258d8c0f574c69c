/* The parts of CANN that ask Ascend's driver for memory. */
#pragma once

#include "model/stacks.h"

struct driver_module {
    uint32_t number;
    const char *name, *cann_name;
};

/* Those that have a plain name. Ends with a zeroed one. */
static inline const struct driver_module *driver_modules(void)
{
    static const struct driver_module modules[] = {
        {0, MODULE_UNKNOWN, "UNKNOWN"},
        {3, "HCCL", "HCCL"},
        {6, "DVPP", "DVPP"},
        {7, "runtime", "RUNTIME"},
        {31, "profiling", "PROFILING"},
        {33, MODULE_APPLICATION, "APP"},
        {36, "AI CPU", "AICPU"},
        {45, "GE", "GE"},
        {48, "AscendCL", "ASCENDCL"},
        {0},
    };
    return modules;
}

/* NULL if it has none. */
static inline const char *driver_module_name(uint64_t number)
{
    const struct driver_module *module = driver_modules();
    while (module->name && module->number != number)
        module++;
    return module->name;
}
