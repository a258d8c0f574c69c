#include "probes/hccl/hccl.h"

#include <stdio.h>
#include <stdlib.h>

#include "probes/ccl/calls.h"
#include "probes/hccl/hooks.h"
#include "probes/hccl/origins.h"
#include "probes/hccl/runtime.h"
#include "probes/python/imports.h"
#include "recorder/recorder.h"
#include "recorder/symbols.h"
#include "ring/hccl_library.h"

#pragma weak steptrace_hccl_library_v1

_Static_assert(HOOK_ARGUMENTS == CCL_MOST_ARGUMENTS, "the calls are handed on as they come");

static const char *const names[] = {HOOKED_FUNCTIONS(HOOK_NAME)};
static const uint8_t type_sizes[] = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2, 16, 0, 1, 1, 1, 1};

static const struct ccl_shape shapes[] = {
    [HOOK_HcclAllReduce] = {"all_reduce", PATTERN_ALL, COUNT_ONCE, 2, 3, NO_ARGUMENT, 5},
    [HOOK_HcclBroadcast] = {"broadcast", PATTERN_ROOTED, COUNT_ONCE, 1, 2, 3, 4},
    [HOOK_HcclAllGather] = {"all_gather", PATTERN_ALL, COUNT_ONCE, 2, 3, NO_ARGUMENT, 4},
    [HOOK_HcclAllGatherV] = {"all_gather", PATTERN_ALL, COUNT_ONCE, 1, 5, NO_ARGUMENT, 6},
    [HOOK_HcclReduceScatter] = {"reduce_scatter", PATTERN_ALL, COUNT_FOR_EACH, 2, 3, NO_ARGUMENT,
                                5},
    [HOOK_HcclReduceScatterV] = {"reduce_scatter", PATTERN_ALL, COUNTS_IN_ARRAY, 1, 5, NO_ARGUMENT,
                                 7},
    [HOOK_HcclReduce] = {"reduce", PATTERN_ROOTED, COUNT_ONCE, 2, 3, 5, 6},
    [HOOK_HcclScatter] = {"scatter", PATTERN_ROOTED, COUNT_ONCE, 2, 3, 4, 5},
    [HOOK_HcclAlltoAll] = {"all_to_all", PATTERN_ALL, COUNT_FOR_EACH, 1, 2, NO_ARGUMENT, 6},
    [HOOK_HcclAlltoAllV] = {"all_to_all", PATTERN_ALL, COUNTS_IN_ARRAY, 1, 3, NO_ARGUMENT, 8},
    [HOOK_HcclAlltoAllVC] = {"all_to_all", PATTERN_ALL, COUNT_UNKNOWN, 0, 0, NO_ARGUMENT, 5},
    [HOOK_HcclBarrier] = {"barrier", PATTERN_ALL, COUNT_NOTHING, 0, 0, NO_ARGUMENT, 0},
    [HOOK_HcclSend] = {"send", PATTERN_SEND, COUNT_ONCE, 1, 2, 3, 4},
    [HOOK_HcclRecv] = {"recv", PATTERN_RECEIVE, COUNT_ONCE, 1, 2, 3, 4},
};

static bool describe(word handle, struct communicator *communicator)
{
    static void *_Atomic size_cache, *_Atomic place_cache;
    int (*get_size)(word, int *) = symbol_cached(&size_cache, "HcclGetRankSize");
    int (*get_place)(word, int *) = symbol_cached(&place_cache, "HcclGetRankId");
    return get_size && get_place && get_size(handle, &communicator->size) == 0 &&
           get_place(handle, &communicator->place) == 0;
}

static const struct ccl_library hccl = {
    "hccl", DEVICE_NPU, &acl_runtime, describe, type_sizes, COUNT_OF(type_sizes), 0, origins_find,
};

static int exchange_batch(const struct ccl_call *call)
{
    const word *arguments = call->arguments;
    const struct hccl_message *messages = (const struct hccl_message *)arguments[0];
    for (uint32_t i = 0; messages && i < (uint32_t)arguments[1]; i++)
        ccl_issue(&hccl, &shapes[messages[i].is_receive ? HOOK_HcclRecv : HOOK_HcclSend],
                  (word[]){0, messages[i].count, messages[i].type, messages[i].peer, arguments[2],
                           arguments[3]});
    return ccl_launch(call);
}

/* Its arguments name the members by their places in the parent, and give it a number. */
static void describe_part(const word *arguments, struct group_description *part)
{
    struct communicator parent = communicator_of(&hccl, *(const word *)arguments[0]);
    int count = (int)arguments[1];
    const uint32_t *places = (const uint32_t *)arguments[2];
    int *ranks = parent.group && count > 0 ? calloc((size_t)count, sizeof *ranks) : NULL;
    for (int i = 0; ranks && i < count; i++)
        ranks[i] = collective_group_ranks(parent.group)[places[i] % (uint32_t)parent.size];
    if (!ranks)
        return;
    struct text name = collective_group_name(parent.group);
    *part = (struct group_description){.ranks = ranks, .count = count, .peer = -1};
    snprintf(part->name, sizeof part->name, "%.*s.%llu", (int)name.size, name.data,
             (unsigned long long)arguments[3]);
}

static int make_communicator(const struct ccl_call *call, int result_at, bool is_part)
{
    ccl_is_inside = true;
    int result = ccl_forward(call);
    if (result == 0) {
        struct group_description description = torch_group_at_hand();
        if (is_part && !description.count)
            describe_part(call->arguments, &description);
        communicator_made(&hccl, *(const word *)call->arguments[result_at], &description);
        free(description.ranks);
    }
    ccl_is_inside = false;
    return result;
}

static void prepare_for(enum hccl_hook hook, const word *arguments, const void *caller)
{
    switch (hook) {
    case HOOK_WORK_WITH_C10_OPTIONAL:
    case HOOK_WORK_WITH_STD_OPTIONAL:
        return origins_on_work((uint8_t)arguments[2], caller);
    case HOOK_aclrtRecordEvent:
        return origins_on_event();
    case HOOK_HcclCommDestroy:
        communicator_forget(arguments[0]);
        return;
    case HOOK_aclrtDestroyStream:
    case HOOK_aclrtDestroyStreamForce:
        return stream_times_release(&acl_runtime, (const void *)arguments[0]);
    default:
        return stream_times_release(&acl_runtime, NULL);
    }
}

static int begin_capture(const struct ccl_call *call)
{
    acl_open_captures++;
    int result = ccl_launch(call);
    acl_open_captures -= result != 0;
    return result;
}

static int end_capture(const struct ccl_call *call)
{
    int result = ccl_launch(call);
    acl_open_captures -= acl_open_captures > 0;
    return result;
}

int steptrace_hccl_enter_v1(enum hccl_hook hook, void *real, const word *arguments,
                            const void *caller)
{
    const struct ccl_call call = {&hccl, real, arguments};
    if (ccl_is_inside)
        return ccl_forward(&call);
    if (hook < COUNT_OF(shapes))
        return ccl_collective(&call, &shapes[hook]);
    switch (hook) {
    case HOOK_HcclBatchSendRecv:
        return exchange_batch(&call);
    case HOOK_HcclGroupStart:
        return ccl_group_start(&call);
    case HOOK_HcclGroupEnd:
        return ccl_group_end(&call);
    case HOOK_HcclCommInitClusterInfo:
        return make_communicator(&call, 2, false);
    case HOOK_HcclCommInitRootInfo:
    case HOOK_HcclCommInitClusterInfoConfig:
        return make_communicator(&call, 3, false);
    case HOOK_HcclCommInitRootInfoConfig:
        return make_communicator(&call, 4, false);
    case HOOK_HcclCommInitRootInfoScalable:
    case HOOK_HcclCreateSubCommConfig:
        return make_communicator(&call, 6, hook == HOOK_HcclCreateSubCommConfig);
    case HOOK_aclrtSynchronizeStream:
    case HOOK_aclrtSynchronizeStreamWithTimeout:
    case HOOK_aclrtSynchronizeDevice:
    case HOOK_aclrtSynchronizeDeviceWithTimeout:
        origins_on_stream_wait();
        return ccl_device_wait(&call, names[hook]);
    case HOOK_aclrtSynchronizeEvent:
    case HOOK_aclrtSynchronizeEventWithTimeout:
        return ccl_device_wait(&call, names[hook]);
    case HOOK_aclmdlRICaptureBegin:
        return begin_capture(&call);
    case HOOK_aclmdlRICaptureEnd:
        return end_capture(&call);
    default:
        prepare_for(hook, arguments, caller);
        return ccl_forward(&call);
    }
}

static void on_torch_npu(const struct import_watch *watch, PyObject *module)
{
    (void)watch;
    (void)module;
    recorder_note("HCCL's collectives are not recorded: " HCCL_LIBRARY_NAME " is not in "
                  "LD_PRELOAD. `steptrace run` adds it where it finds CANN.");
}

void hccl_watch_torch_npu(void)
{
    static struct import_watch watch = {"torch_npu", on_torch_npu};
    if (!&steptrace_hccl_library_v1)
        python_watch_import(&watch);
}
