/* Compiles only if our declarations agree with the NVIDIA headers on the include path. */
#include "probes/cuda/cupti.h"

#if __has_include(<cupti_activity.h>) && defined(CHECK_HEADERS)
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is not " #theirs)
#define FIELD(ours, field, theirs, their_field)                        \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field)); \
    SAME(sizeof((struct ours *)0)->field, sizeof((theirs *)0)->their_field)
#define TIMED(ours, theirs)            \
    FIELD(ours, kind, theirs, kind);   \
    FIELD(ours, start, theirs, start); \
    FIELD(ours, end, theirs, end);     \
    _Static_assert(sizeof(struct ours) <= sizeof(theirs), #ours " is longer than " #theirs)
#define TASK(ours, theirs, link)           \
    TIMED(ours, theirs);                   \
    FIELD(ours, device, theirs, deviceId); \
    FIELD(ours, stream, theirs, streamId); \
    FIELD(ours, link, theirs, correlationId)

#define KERNEL(theirs)                       \
    TASK(cupti_kernel, theirs, correlation); \
    FIELD(cupti_kernel, name, theirs, name)
#define ANY_COPY(theirs, link)                      \
    TASK(cupti_copy, theirs, link);                 \
    FIELD(cupti_copy, direction, theirs, copyKind); \
    FIELD(cupti_copy, from, theirs, srcKind);       \
    FIELD(cupti_copy, to, theirs, dstKind);         \
    FIELD(cupti_copy, bytes, theirs, bytes)
#define COPY(theirs) ANY_COPY(theirs, correlation)
#define PEER_COPY(theirs) ANY_COPY(theirs, peer_correlation)
#define SET(theirs)                         \
    TASK(cupti_set, theirs, correlation);   \
    FIELD(cupti_set, bytes, theirs, bytes); \
    FIELD(cupti_set, memory, theirs, memoryKind)

/* The test lists every version of each record that these headers declare. */
CHECK_HEADERS

TIMED(cupti_call, CUpti_ActivityAPI);
FIELD(cupti_call, id, CUpti_ActivityAPI, cbid);
FIELD(cupti_call, thread, CUpti_ActivityAPI, threadId);
FIELD(cupti_call, correlation, CUpti_ActivityAPI, correlationId);
SAME(0, offsetof(CUpti_CallbackData, callbackSite));
SAME(sizeof(uint32_t), sizeof(CUpti_ApiCallbackSite));
SAME(sizeof(uint32_t), sizeof(CUpti_ActivityThreadIdType));

#if CUPTI_API_VERSION >= 130000
FIELD(cupti_subscription, size, CUpti_SubscriberParams, structSize);
FIELD(cupti_subscription, name, CUpti_SubscriberParams, subscriberName);
FIELD(cupti_subscription, holder, CUpti_SubscriberParams, oldSubscriberName);
FIELD(cupti_subscription, holder_size, CUpti_SubscriberParams, oldSubscriberSize);
SAME(SUBSCRIBER_NAME_SIZE > CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN, true);
#endif

SAME(RESULT_OK, CUPTI_SUCCESS);
SAME(RESULT_SLOT_TAKEN, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME(FLUSH_FINISHED, CUPTI_ACTIVITY_FLAG_NONE);
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME(ATTRIBUTE_POOL_LIMIT, CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT);
SAME(THREAD_IDS_OF_SYSTEM, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
SAME(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME(SITE_EXIT, CUPTI_API_EXIT);

SAME(KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(KIND_SET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME(KIND_DRIVER_CALL, CUPTI_ACTIVITY_KIND_DRIVER);
SAME(KIND_RUNTIME_CALL, CUPTI_ACTIVITY_KIND_RUNTIME);
SAME(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);

SAME(CALL_GET_LAST_ERROR, CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020);
SAME(CALL_SET_DEVICE, CUPTI_RUNTIME_TRACE_CBID_cudaSetDevice_v3020);
SAME(CALL_GET_DEVICE, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020);
SAME(CALL_SYNCHRONIZE_STREAM, CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020);
SAME(CALL_SYNCHRONIZE_DEVICE, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020);

SAME(COPY_HOST_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
SAME(COPY_DEVICE_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
SAME(COPY_HOST_TO_ARRAY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOA);
SAME(COPY_ARRAY_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_ATOH);
SAME(COPY_ARRAY_TO_ARRAY, CUPTI_ACTIVITY_MEMCPY_KIND_ATOA);
SAME(COPY_ARRAY_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_ATOD);
SAME(COPY_DEVICE_TO_ARRAY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOA);
SAME(COPY_DEVICE_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD);
SAME(COPY_HOST_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_HTOH);
SAME(COPY_PEER_TO_PEER, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);

SAME(IN_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
SAME(IN_PINNED, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
SAME(IN_DEVICE, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
SAME(IN_ARRAY, CUPTI_ACTIVITY_MEMORY_KIND_ARRAY);
SAME(IN_MANAGED, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED);
SAME(IN_DEVICE_STATIC, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC);
SAME(IN_MANAGED_STATIC, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC);
#endif
