/*
 * For a C job that holds device memory and marks its steps as torch_npu does, through the stand-ins
 * for the driver and for mstx:
 *
 *     const struct npu_client *npu = npu_client_load();
 *     uint64_t step = npu->range_start("step start");
 *     void *tensor = npu->allocate(device, bytes);
 *     npu->release(tensor);
 *     npu->range_end(step);
 */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct npu_client {
    /* From the caching pool. NULL when the device is full even with the cache emptied. */
    void *(*allocate)(uint32_t device, uint64_t bytes);
    void (*release)(void *tensor);
    /* Straight from the driver, for a module such as HCCL (3). */
    void *(*driver_allocate)(uint32_t device, uint32_t module, uint64_t bytes);
    void (*driver_release)(void *block);
    uint64_t (*range_start)(const char *message);
    void (*range_end)(uint64_t id);
};

/* For a program in build/jobs. */
static inline const struct npu_client *npu_client_load(void)
{
    char program[PATH_MAX], path[PATH_MAX + 64];
    if (!realpath("/proc/self/exe", program))
        abort();
    *strrchr(program, '/') = '\0';
    snprintf(path, sizeof path, "%s/../stand_ins/libnpu_framework.so", program);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        abort();
    }
    return dlsym(library, "npu_client");
}
