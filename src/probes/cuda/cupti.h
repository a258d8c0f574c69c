/*
 * What we use of CUPTI, which is the same from CUDA 11 to 13. The records are prefixes of CUPTI's
 * own. tests/jobs/cupti_headers/layout.c holds all of this against NVIDIA's headers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RESULT_OK = 0,
    RESULT_SLOT_TAKEN = 39,
    FLUSH_FINISHED = 0,
    FLUSH_FORCED = 1,
    ATTRIBUTE_POOL_LIMIT = 2,
    THREAD_IDS_OF_SYSTEM = 1,
    DOMAIN_DRIVER = 1,
    DOMAIN_RUNTIME = 2,
    SITE_EXIT = 1,
    VERSION_CUDA_12_6 = 24,
    SUBSCRIBER_NAME_SIZE = 256,
};

enum cupti_kind {
    KIND_COPY = 1,
    KIND_SET = 2,
    KIND_DRIVER_CALL = 4,
    KIND_RUNTIME_CALL = 5,
    KIND_KERNEL = 10, /* the concurrent kind; the other one serialises the device */
    KIND_PEER_COPY = 22,
};

enum cupti_runtime_call {
    CALL_GET_LAST_ERROR = 10,
    CALL_SET_DEVICE = 16,
    CALL_GET_DEVICE = 17,
    CALL_SYNCHRONIZE_STREAM = 131,
    CALL_SYNCHRONIZE_DEVICE = 165,
};

enum cupti_direction {
    COPY_HOST_TO_DEVICE = 1,
    COPY_DEVICE_TO_HOST,
    COPY_HOST_TO_ARRAY,
    COPY_ARRAY_TO_HOST,
    COPY_ARRAY_TO_ARRAY,
    COPY_ARRAY_TO_DEVICE,
    COPY_DEVICE_TO_ARRAY,
    COPY_DEVICE_TO_DEVICE,
    COPY_HOST_TO_HOST,
    COPY_PEER_TO_PEER,
};

enum cupti_memory {
    IN_PAGEABLE = 1,
    IN_PINNED,
    IN_DEVICE,
    IN_ARRAY,
    IN_MANAGED,
    IN_DEVICE_STATIC,
    IN_MANAGED_STATIC,
};

struct cupti_kernel {
    uint32_t kind, unused_4[3];
    uint64_t start, end, unused_32;
    uint32_t device, context, stream, unused_52[10], correlation;
    uint64_t unused_96;
    const char *name;
};

struct cupti_copy {
    uint32_t kind;
    uint8_t direction, from, to, flags;
    uint64_t bytes, start, end;
    uint32_t device, context, stream;
    uint32_t correlation, unused_48[3], peer_correlation; /* the latter in KIND_PEER_COPY */
};

struct cupti_set {
    uint32_t kind, value;
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation;
    uint16_t flags, memory;
};

struct cupti_call {
    uint32_t kind, id;
    uint64_t start, end;
    uint32_t process, thread, correlation;
};

struct cupti_subscription {
    size_t size;
    const char *name;
    char *holder;
    size_t holder_size;
};

typedef void cupti_callback(void *user, uint32_t domain, uint32_t id, const uint32_t *site);
typedef void cupti_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void cupti_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                            size_t used);

#define CUPTI_FUNCTIONS(F)                                          \
    F(GetVersion, uint32_t *)                                       \
    F(GetResultString, int, const char **)                          \
    F(GetTimestamp, uint64_t *)                                     \
    F(GetCallbackName, uint32_t, uint32_t, const char **)           \
    F(GetThreadIdType, uint32_t *)                                  \
    F(SetThreadIdType, uint32_t)                                    \
    F(Subscribe, void **, cupti_callback *, void *)                 \
    F(Unsubscribe, void *)                                          \
    F(EnableCallback, uint32_t, void *, uint32_t, uint32_t)         \
    F(Finalize, void)                                               \
    F(ActivityGetAttribute, uint32_t, size_t *, void *)             \
    F(ActivitySetAttribute, uint32_t, size_t *, void *)             \
    F(ActivityRegisterCallbacks, cupti_request *, cupti_complete *) \
    F(ActivityEnable, uint32_t)                                     \
    F(ActivityDisable, uint32_t)                                    \
    F(ActivityFlushAll, uint32_t)                                   \
    F(ActivityGetNextRecord, uint8_t *, size_t, void **)            \
    F(ActivityGetNumDroppedRecords, void *, uint32_t, size_t *)

extern struct cupti {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
    CUPTI_FUNCTIONS(DECLARE)
#undef DECLARE
    /* NULL before CUDA 13. */
    int (*Subscribe_v2)(void **, cupti_callback *, void *, struct cupti_subscription *);
    uint32_t version;
} cupti;

/* Fills in `cupti`, from the job's own copy if it has one. False, with a note, if it cannot. */
bool cupti_load(void);
const char *cupti_result_name(int result);
