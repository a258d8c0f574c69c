/* What libsteptrace-hccl.so, which only gets in front of functions, shares with the probe. */
#pragma once

#include "recorder/foreign_call.h"

#define HCCL_FUNCTIONS(X)            \
    X(HcclAllReduce)                 \
    X(HcclBroadcast)                 \
    X(HcclAllGather)                 \
    X(HcclAllGatherV)                \
    X(HcclReduceScatter)             \
    X(HcclReduceScatterV)            \
    X(HcclReduce)                    \
    X(HcclScatter)                   \
    X(HcclAlltoAll)                  \
    X(HcclAlltoAllV)                 \
    X(HcclAlltoAllVC)                \
    X(HcclBarrier)                   \
    X(HcclSend)                      \
    X(HcclRecv)                      \
    X(HcclBatchSendRecv)             \
    X(HcclGroupStart)                \
    X(HcclGroupEnd)                  \
    X(HcclCommInitRootInfo)          \
    X(HcclCommInitRootInfoConfig)    \
    X(HcclCommInitRootInfoScalable)  \
    X(HcclCommInitClusterInfo)       \
    X(HcclCommInitClusterInfoConfig) \
    X(HcclCreateSubCommConfig)       \
    X(HcclCommDestroy)

#define ACL_FUNCTIONS(X)                 \
    X(aclrtSynchronizeStream)            \
    X(aclrtSynchronizeStreamWithTimeout) \
    X(aclrtSynchronizeDevice)            \
    X(aclrtSynchronizeDeviceWithTimeout) \
    X(aclrtSynchronizeEvent)             \
    X(aclrtSynchronizeEventWithTimeout)  \
    X(aclrtRecordEvent)                  \
    X(aclmdlRICaptureBegin)              \
    X(aclmdlRICaptureEnd)                \
    X(aclrtDestroyStream)                \
    X(aclrtDestroyStreamForce)           \
    X(aclrtDestroyContext)               \
    X(aclrtResetDevice)                  \
    X(aclrtResetDeviceForce)             \
    X(aclFinalize)

/* c10d::Work's constructor, with c10's own `optional` and with the standard one. */
#define WORK_WITH_C10_OPTIONAL \
    _ZN4c10d4WorkC2EiNS_6OpTypeEPKcRKN3c108optionalISt6vectorIN2at6TensorESaIS8_EEEE
#define WORK_WITH_STD_OPTIONAL \
    _ZN4c10d4WorkC2EiNS_6OpTypeEPKcRKSt8optionalISt6vectorIN2at6TensorESaIS7_EEE
#define TORCH_FUNCTIONS(X) X(WORK_WITH_C10_OPTIONAL) X(WORK_WITH_STD_OPTIONAL)

#define HOOKED_FUNCTIONS(X) HCCL_FUNCTIONS(X) ACL_FUNCTIONS(X) TORCH_FUNCTIONS(X)
#define HOOK_ARGUMENTS 10

#define AS_HOOK(name) HOOK_##name,
enum hccl_hook { HOOKED_FUNCTIONS(AS_HOOK) HOOK_COUNT };
#undef AS_HOOK

#define HOOK_QUOTE(name) #name
#define HOOK_NAME(name) HOOK_QUOTE(name),

/* Calls `real`, and gives its result. The name changes with the lists above. */
EXPORTED int steptrace_hccl_enter_v1(enum hccl_hook hook, void *real, const word *arguments,
                                     const void *caller);
/* Its presence tells the probe that the library is loaded. */
EXPORTED extern const char steptrace_hccl_library_v1;
