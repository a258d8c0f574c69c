/*
 * NCCL, whose calls only queue a meeting and move no data. An id is any text that the members
 * share. STAND_IN_NCCL_PLUGIN is the newest plugin version that it knows, if any.
 */
#include <dlfcn.h>
#include <string.h>

#include "../meeting.h"
#include "probes/nccl/plugin_interface.h"

#define CHANNELS 2
/* The GPU's clock has nothing to do with the host's. */
#define GPU_EPOCH_NS 1700000000123456789LL

enum { INVALID_ARGUMENT = 4, GROUP_EVENT = 1 };

struct id {
    char text[128];
};

struct kernel {
    struct launch launch;
    struct nccl_event events[MAX_AT_ONCE];
    void *handles[MAX_AT_ONCE];
};

static const char *const types[] = {"ncclInt8",    "ncclUint8",    "ncclInt32",     "ncclUint32",
                                    "ncclInt64",   "ncclUint64",   "ncclFloat16",   "ncclFloat32",
                                    "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3"};
static const struct nccl_plugin *plugin;
static int plugin_version, plugin_events;
static __thread struct kernel gathered;
static __thread int depth;

static void start_plugin(struct communicator *made)
{
    const char *name = getenv("NCCL_PROFILER_PLUGIN"), *newest = getenv("STAND_IN_NCCL_PLUGIN");
    if (!name || !newest || strcmp(name, "STATIC_PLUGIN") != 0)
        return;
    plugin_version = *newest - '0';
    plugin =
        dlsym(dlopen(NULL, RTLD_NOW), plugin_version == 4 ? "ncclProfiler_v4" : "ncclProfiler_v5");
    uint64_t hash = 0;
    for (const char *at = made->name; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    int (*init_v4)(void **, int *, const char *, uint64_t, int, int, int, void *) = plugin->init;
    int (*init_v5)(void **, uint64_t, int *, const char *, int, int, int, void *) = plugin->init;
    if (plugin_version == 4)
        init_v4(&made->plugin_context, &plugin_events, NULL, hash, 1, made->size, made->place,
                NULL);
    else
        init_v5(&made->plugin_context, hash, &plugin_events, NULL, 1, made->size, made->place,
                NULL);
}

static void *start_event(const struct part *part, struct nccl_event event)
{
    /* In version 4 the type is one byte, and what follows is padding. */
    if (plugin_version == 4)
        event.type_v5 |= ~0xffULL;
    void *handle = NULL;
    plugin->start_event(part->communicator->plugin_context, &handle, &event);
    return handle;
}

static int64_t run(void *argument, int64_t reached_ns)
{
    struct kernel *kernel = argument;
    int told = plugin_events & NCCL_EVENT_CHANNEL ? kernel->launch.count * CHANNELS : 0;
    void *channels[MAX_AT_ONCE * CHANNELS];
    for (int i = 0; i < told; i++)
        channels[i] = start_event(&kernel->launch.parts[i / CHANNELS],
                                  (struct nccl_event){.type_v5 = NCCL_EVENT_CHANNEL,
                                                      .parent = kernel->handles[i / CHANNELS],
                                                      .channel = {0, reached_ns + GPU_EPOCH_NS}});
    int64_t ns = meet(&kernel->launch, reached_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND}, NULL);
    for (int i = 0; i < told; i++) {
        /* The first channel is done sooner. */
        uint64_t stamp = ns + GPU_EPOCH_NS - (i % CHANNELS ? 0 : TRANSFER_NS / 2);
        plugin->record_state(channels[i], NCCL_STATE_CHANNEL_STOP, &stamp);
        plugin->stop_event(channels[i]);
    }
    free(kernel);
    return ns;
}

static int launch_gathered(void)
{
    if (depth || !gathered.launch.count)
        return 0;
    struct kernel *kernel = malloc(sizeof *kernel);
    *kernel = gathered;
    gathered.launch.count = 0;
    for (int i = 0; plugin && i < kernel->launch.count; i++) {
        start_event(&kernel->launch.parts[i], (struct nccl_event){.type_v5 = GROUP_EVENT});
        kernel->handles[i] = start_event(&kernel->launch.parts[i], kernel->events[i]);
        plugin->stop_event(kernel->handles[i]);
    }
    stand_in_queue(kernel->launch.stream, run, kernel);
    return 0;
}

static int queue(const char *function, size_t count, unsigned type, struct part part, void *stream)
{
    if (type >= COUNT_OF(types))
        return INVALID_ARGUMENT;
    gathered.events[gathered.launch.count] =
        part.role == AMONG_ALL
            ? (struct nccl_event){.type_v5 = NCCL_EVENT_COLLECTIVE,
                                  .collective = {0, function, NULL, NULL, count, part.peer,
                                                 types[type], CHANNELS}}
            : (struct nccl_event){
                  .type_v5 = NCCL_EVENT_MESSAGE,
                  .message = {function, NULL, types[type], count, part.peer, CHANNELS}};
    gathered.launch.stream = stream;
    gathered.launch.parts[gathered.launch.count++] = part;
    return launch_gathered();
}

int ncclGroupStart(void)
{
    depth++;
    return 0;
}

int ncclGroupEnd(void)
{
    depth--;
    return launch_gathered();
}

int ncclCommInitRankConfig(struct communicator **made, int size, struct id id, int place,
                           const void *options)
{
    (void)options;
    start_plugin(*made = communicator_open(id.text, size, place));
    return 0;
}

/* Members keep their order. Alone, a rank takes the key as its place in a pair. */
int ncclCommSplit(struct communicator *parent, int colour, int key, struct communicator **made)
{
    int size = parent->shared ? 0 : 2, place = parent->shared ? 0 : key;
    for (int i = 0; parent->shared && i < parent->size; i++) {
        parent->shared->colours[parent->place] = colour + 1;
        while (!parent->shared->colours[i])
            usleep(1000);
        size += parent->shared->colours[i] == colour + 1;
        place += parent->shared->colours[i] == colour + 1 && i < parent->place;
    }
    char name[64];
    snprintf(name, sizeof name, "%.40s.%d", parent->name, colour);
    start_plugin(*made = communicator_open(name, size, place));
    return 0;
}

int ncclCommDestroy(struct communicator *communicator)
{
    if (plugin)
        plugin->finalize(communicator->plugin_context);
    free(communicator);
    return 0;
}

int ncclCommAbort(struct communicator *communicator)
{
    communicator->is_aborted = true;
    usleep(300 * 1000); /* for its kernels to end */
    return 0;
}

int ncclCommCount(const struct communicator *communicator, int *size)
{
    *size = communicator->size;
    return 0;
}

int ncclCommUserRank(const struct communicator *communicator, int *place)
{
    *place = communicator->place;
    return 0;
}

int cuCtxGetDevice(int *device);

int ncclCommCuDevice(const struct communicator *communicator, int *device)
{
    (void)communicator;
    return cuCtxGetDevice(device);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define CALL(name, role, peer, ...)                                                        \
    int nccl##name(__VA_ARGS__, struct communicator *communicator, void *stream)           \
    {                                                                                      \
        return queue(#name, count, type, (struct part){communicator, role, peer}, stream); \
    }

CALL(AllReduce, AMONG_ALL, 0, void *in, void *out, size_t count, unsigned type, int op)
CALL(Broadcast, AMONG_ALL, root, void *in, void *out, size_t count, unsigned type, int root)
CALL(Reduce, AMONG_ALL, root, void *in, void *out, size_t count, unsigned type, int op, int root)
CALL(AllGather, AMONG_ALL, 0, void *in, void *out, size_t count, unsigned type)
CALL(ReduceScatter, AMONG_ALL, 0, void *in, void *out, size_t count, unsigned type, int op)
CALL(Send, SENDING, peer, void *data, size_t count, unsigned type, int peer)
CALL(Recv, RECEIVING, peer, void *data, size_t count, unsigned type, int peer)

/* As in the real one, this call can be stood in for too. */
int ncclBcast(void *data, size_t count, unsigned type, int root, struct communicator *communicator,
              void *stream)
{
    return ncclBroadcast(data, data, count, type, root, communicator, stream);
}
