/*
 * Stands in for NCCL's functions, and for the CUDA runtime's waits. Programs look for either by
 * names such as ncclGetVersion, ncclCommInitRank and cudaGetDeviceCount, which are not exported.
 */
#include "probes/nccl/nccl.h"

#include <stdlib.h>

#include "probes/ccl/calls.h"
#include "probes/nccl/driver.h"
#include "recorder/symbols.h"

static const uint8_t type_sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

/* Who made this thread's call. Each of several copies of NCCL knows only its own communicators. */
static __thread const void *caller;

static bool ask(const char *function, word handle, int *answer)
{
    int (*get)(word, int *) = symbol_find_from(caller, function, &(bool){false});
    get = get ? get : symbol_find(function);
    return get && get(handle, answer) == 0;
}

static bool describe(word handle, struct communicator *communicator)
{
    return ask("ncclCommCount", handle, &communicator->size) &&
           ask("ncclCommUserRank", handle, &communicator->place) &&
           ask("ncclCommCuDevice", handle, &communicator->device);
}

const struct ccl_library nccl_library = {
    "nccl", DEVICE_CUDA, &cuda_driver, describe, type_sizes, COUNT_OF(type_sizes), NCCL_IN_PROGRESS,
};

#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i

/* A function with fewer arguments ignores the rest. */
#define STAND_IN(name, action)                                                                \
    EXPORTED int name(PARAMETERS);                                                            \
    int name(PARAMETERS)                                                                      \
    {                                                                                         \
        const word arguments[CCL_MOST_ARGUMENTS] = {a, b, c, d, e, f, g, h, i};               \
        caller = __builtin_return_address(0);                                                 \
        struct ccl_call call = {&nccl_library, symbol_cached_from(caller, #name), arguments}; \
        return call.real ? (action) : NCCL_SYSTEM_ERROR;                                      \
    }

static int collective(const struct ccl_call *call, const struct ccl_shape *shape)
{
    return nccl_plugin_is_taken() ? ccl_forward(call) : ccl_collective(call, shape);
}

#define COLLECTIVE(name, ...) STAND_IN(name, collective(&call, &(struct ccl_shape){__VA_ARGS__}))
/* With its twin, which takes options after the stream. */
#define COLLECTIVES(name, ...) COLLECTIVE(name, __VA_ARGS__) COLLECTIVE(name##Config, __VA_ARGS__)

COLLECTIVES(ncclAllReduce, "all_reduce", PATTERN_ALL, COUNT_ONCE, 2, 3, NO_ARGUMENT, 5)
COLLECTIVES(ncclBroadcast, "broadcast", PATTERN_ROOTED, COUNT_ONCE, 2, 3, 4, 5)
COLLECTIVES(ncclReduce, "reduce", PATTERN_ROOTED, COUNT_ONCE, 2, 3, 5, 6)
COLLECTIVES(ncclAllGather, "all_gather", PATTERN_ALL, COUNT_ONCE, 2, 3, NO_ARGUMENT, 4)
COLLECTIVES(ncclReduceScatter, "reduce_scatter", PATTERN_ALL, COUNT_FOR_EACH, 2, 3, NO_ARGUMENT, 5)
COLLECTIVES(ncclAlltoAll, "all_to_all", PATTERN_ALL, COUNT_FOR_EACH, 2, 3, NO_ARGUMENT, 4)
COLLECTIVES(ncclGather, "gather", PATTERN_ROOTED, COUNT_ONCE, 2, 3, 4, 5)
COLLECTIVES(ncclScatter, "scatter", PATTERN_ROOTED, COUNT_ONCE, 2, 3, 4, 5)
COLLECTIVE(ncclBcast, "broadcast", PATTERN_ROOTED, COUNT_ONCE, 1, 2, 3, 4)
COLLECTIVE(ncclSend, "send", PATTERN_SEND, COUNT_ONCE, 1, 2, 3, 4)
COLLECTIVE(ncclRecv, "recv", PATTERN_RECEIVE, COUNT_ONCE, 1, 2, 3, 4)

STAND_IN(ncclGroupStart, ccl_group_start(&call))
STAND_IN(ncclGroupEnd, ccl_group_end(&call))
/* It ends the group too. */
STAND_IN(ncclGroupSimulateEnd, ccl_group_end(&call))

static struct group_description begin_making(void)
{
    return ccl_is_inside ? (struct group_description){.peer = -1} : torch_group_at_hand();
}

/* Inside a group of calls it is made later, and its first call describes it. */
static int end_making(int result, const word *made, struct group_description *description)
{
    nccl_plugin_expect_no_more(description);
    if (result == 0 && made && description->count && !nccl_plugin_is_taken() && !ccl_is_grouping())
        communicator_made(&nccl_library, *made, description);
    free(description->ranks);
    return result;
}

static int make(const struct ccl_call *call, int result_at)
{
    struct group_description description = begin_making();
    nccl_plugin_expect(&description);
    return end_making(ccl_forward(call), (const word *)call->arguments[result_at], &description);
}

STAND_IN(ncclCommSplit, make(&call, 3))
STAND_IN(ncclCommInitRankScalable, make(&call, 0))

struct nccl_id {
    char bytes[128];
};

INTERPOSER(int, on_init, "ncclCommInitRankConfig", word *made, int size, struct nccl_id id,
           int place, void *options)
{
    caller = __builtin_return_address(0);
    int (*real)(word *, int, struct nccl_id, int, void *) =
        symbol_cached_from(caller, "ncclCommInitRankConfig");
    if (!real)
        return NCCL_SYSTEM_ERROR;
    struct group_description description = begin_making();
    nccl_plugin_expect(&description);
    return end_making(real(made, size, id, place, options), made, &description);
}

/* After its last communicator, a job may reset the device unseen, and with it our events. */
static int destroy(const struct ccl_call *call, bool aborts)
{
    word handle = call->arguments[0];
    if (aborts)
        stream_times_abort(communicator_known_group(handle));
    unsigned left = communicator_forget(handle);
    int result = ccl_forward(call);
    if (!left)
        stream_times_release(&cuda_driver, NULL);
    return result;
}

STAND_IN(ncclCommDestroy, destroy(&call, false))
STAND_IN(ncclCommAbort, destroy(&call, true))

static int reset(const struct ccl_call *call)
{
    stream_times_release(&cuda_driver, NULL);
    return ccl_forward(call);
}

STAND_IN(cudaDeviceReset, reset(&call))

#define WAIT(name) STAND_IN(name, ccl_device_wait(&call, #name))
WAIT(cudaStreamSynchronize)
WAIT(cudaEventSynchronize)
WAIT(cudaDeviceSynchronize)
