/* mspti's interface, as every release has it. Its records are packed, and rounded up to 8 bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum mspti_result {
    MSPTI_SUCCESS,
    MSPTI_UNSUPPORTED,
    MSPTI_SECOND_SUBSCRIBER,
    MSPTI_END_OF_BUFFER,
    MSPTI_NOT_PRELOADED = 6,
};

enum mspti_kind {
    MSPTI_KERNEL = 2,
    MSPTI_API,
    MSPTI_HCCL,
    MSPTI_MEMSET = 6,
    MSPTI_MEMCPY,
    MSPTI_COMMUNICATION = 9,
    MSPTI_ACL_API,
    MSPTI_NODE_API,
    MSPTI_RUNTIME_API,
    MSPTI_KIND_COUNT
};

#define MSPTI_NO_DEVICE UINT32_MAX
#define MSPTI_COPY_HOST_TO_HOST 1

struct __attribute__((packed)) mspti_kernel {
    uint32_t kind;
    uint64_t start, end;
    uint32_t device, stream;
    uint64_t correlation;
    const char *core, *name;
};

struct __attribute__((packed)) mspti_call {
    uint32_t kind;
    uint64_t start, end;
    uint32_t process, thread;
    uint64_t correlation;
    const char *name;
};

struct __attribute__((packed)) mspti_hccl {
    uint32_t kind;
    uint64_t start, end;
    uint32_t device, stream;
    double bandwidth;
    const char *name, *group;
};

/* A memset too, with its value as the direction. */
struct __attribute__((packed)) mspti_copy {
    uint32_t kind, direction;
    uint64_t bytes, start, end;
    uint32_t device, stream;
    uint64_t correlation;
    uint8_t is_async;
};

struct __attribute__((packed)) mspti_communication {
    uint32_t kind, data_type;
    uint64_t count;
    uint32_t device, stream;
    uint64_t start, end;
    const char *algorithm, *name, *group;
    uint64_t correlation;
};

_Static_assert(offsetof(struct mspti_kernel, name) == 44, "");
_Static_assert(offsetof(struct mspti_call, name) == 36, "");
_Static_assert(offsetof(struct mspti_hccl, name) == 36, "");
_Static_assert(offsetof(struct mspti_copy, is_async) == 48, "");
_Static_assert(offsetof(struct mspti_communication, correlation) == 64, "");
