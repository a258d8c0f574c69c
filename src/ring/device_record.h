/* What devices did, which the job learns afterwards. Times are those of CLOCK_MONOTONIC. */
#pragma once

#include "ring/layout.h"

#define DEVICE_MAX_TYPE 128

#define TASK_KIND_BITS 3
_Static_assert(TASK_KIND_COUNT <= 1 << TASK_KIND_BITS, "");

/* `small`: the core above the kind; `value`: the sizes of the name and the type that follow. */
struct record_device_task {
    struct record head;
    int64_t begin_ns, end_ns, bytes;
    uint64_t link;
    uint32_t device, stream;
    char text[];
};

/* `value`: the size of the name that follows. */
struct record_device_call {
    struct record head;
    int64_t begin_ns, end_ns;
    uint64_t link, thread;
    char text[];
};

#define DEVICE_INDEX_BITS 10
_Static_assert(ANY_DEVICE == (1U << DEVICE_INDEX_BITS) - 1, "it is the mask of an index");
/* The `value` of a record_block has the packed device above the stack. */
#define BLOCK_STACK_BITS 20

/* The CPU is 0. */
static inline uint32_t device_pack(struct device device)
{
    return device.kind << DEVICE_INDEX_BITS | MIN(device.index, ANY_DEVICE);
}

/* The kind may be out of range. */
static inline struct device device_unpack(uint32_t packed)
{
    return (struct device){packed >> DEVICE_INDEX_BITS, packed & ANY_DEVICE};
}
