/*
 * NCCL's profiler plugin. It also sees a static NCCL and calls by handle. The launching thread
 * tells of each call, and NCCL's proxy thread of when its kernel began and ended on each channel.
 * That puts a host callback before each call in a CUDA graph, so only the user turns it on.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "probes/ccl/device_clock.h"
#include "probes/nccl/driver.h"
#include "probes/nccl/nccl.h"
#include "probes/nccl/plugin_interface.h"
#include "recorder/recorder.h"

/* Some kernels tell nothing, so a call's slot goes to a later one in any case. */
#define MAX_OPEN_CALLS 4096
/* How fast the two clocks may drift apart: one part in so many. */
#define DRIFT_PARTS 10000

struct context {
    struct communicator communicator;
    uint64_t hash;
    bool is_described;
    struct device_clock clock;
    int64_t mapped_ns;
};

static struct open_call {
    uintptr_t serial; /* NCCL's handle for it and its channels; 0 once it is closed */
    struct context *context;
    struct collective_call call;
    int channels_left;
    int64_t issued_ns, started_ns;
    int64_t device_start_ns, device_end_ns;
} open_calls[MAX_OPEN_CALLS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t last_serial;
static _Atomic bool is_taken;
static const struct group_description *expected;
static int expected_count;

bool nccl_plugin_is_taken(void)
{
    return is_taken;
}

/* With two at once, neither can be told from the other. */
void nccl_plugin_expect(const struct group_description *description)
{
    pthread_mutex_lock(&lock);
    expected = expected_count++ ? NULL : description;
    pthread_mutex_unlock(&lock);
}

void nccl_plugin_expect_no_more(const struct group_description *description)
{
    pthread_mutex_lock(&lock);
    expected = expected == description ? NULL : expected;
    expected_count--;
    pthread_mutex_unlock(&lock);
}

static void open_group(struct context *context, const struct group_description *description)
{
    char name[32];
    snprintf(name, sizeof name, "world.%08x", (unsigned)context->hash);
    struct communicator *known = &context->communicator;
    known->group = communicator_group(&nccl_library, description, name, known->size, known->place);
}

static void unlock_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static int init(void **made, int *events, uint64_t hash, int size, int place)
{
    struct context *context = calloc(1, sizeof *context);
    if (!context)
        return NCCL_SYSTEM_ERROR;
    *context = (struct context){{NULL, size, place, cuda_current_device()}, hash};
    if (!atomic_exchange(&is_taken, true))
        pthread_atfork(NULL, NULL, unlock_in_child);
    pthread_mutex_lock(&lock);
    if (expected && expected->count)
        open_group(context, expected);
    pthread_mutex_unlock(&lock);
    context->is_described = context->communicator.group != NULL;
    *events = NCCL_EVENT_COLLECTIVE | NCCL_EVENT_MESSAGE | NCCL_EVENT_CHANNEL;
    *made = context;
    return 0;
}

static void describe_by_first_call(struct context *context)
{
    struct group_description description = torch_group_at_hand();
    open_group(context, &description);
    free(description.ranks);
    context->is_described = true;
    if (!context->communicator.group)
        communicator_note_unknown(&nccl_library);
}

static const struct operation {
    const char *function, *name;
    enum collective_pattern pattern;
    bool counts_for_each;
} operations[] = {
    {"AllReduce", "all_reduce", PATTERN_ALL},
    {"AllGather", "all_gather", PATTERN_ALL},
    {"ReduceScatter", "reduce_scatter", PATTERN_ALL, true},
    {"Broadcast", "broadcast", PATTERN_ROOTED},
    {"Reduce", "reduce", PATTERN_ROOTED},
    {"Send", "send", PATTERN_SEND},
    {"Recv", "recv", PATTERN_RECEIVE},
    {NULL, "unknown", PATTERN_ROOTED},
};

/* A type's name holds its bits, as in ncclBfloat16 and ncclFloat8e4m3. */
static int64_t bytes_of(size_t count, const char *type)
{
    long bits = type ? strtol(type + strcspn(type, "123456789"), NULL, 10) : 0;
    return bits >= 8 && bits <= 128 && count < INT64_MAX / 64 ? (int64_t)count * (bits / 8) : -1;
}

static struct collective_call call_of(const struct communicator *known,
                                      const struct nccl_event *event, bool is_message)
{
    const char *function = is_message ? event->message.function : event->collective.function;
    const struct operation *operation = operations;
    while (operation->function && (!function || strcmp(function, operation->function) != 0))
        operation++;
    int64_t bytes = is_message ? bytes_of(event->message.count, event->message.type)
                               : bytes_of(event->collective.count, event->collective.type);
    bool has_root = operation->function && operation->pattern == PATTERN_ROOTED;
    return (struct collective_call){
        .group = known->group,
        .operation = operation->name,
        .pattern = operation->pattern,
        .peer = is_message ? event->message.peer
                : has_root ? event->collective.root
                           : -1,
        .tag = is_message ? 0 : -1,
        .bytes = bytes > 0 && operation->counts_for_each
                     ? MIN(saturating_multiply(bytes, known->size), INT64_MAX / 4)
                     : bytes,
        .device = {DEVICE_CUDA, (uint32_t)MAX(known->device, 0)},
    };
}

static void forget(struct open_call *open)
{
    if (open->serial)
        collective_forget(&open->call);
    open->serial = 0;
}

static void *issue(struct context *context, const struct nccl_event *event, bool is_message)
{
    if (!context->is_described)
        describe_by_first_call(context);
    /* A message to itself is a copy, of which no channel tells. */
    if (!context->communicator.group ||
        (is_message && event->message.peer == context->communicator.place))
        return NULL;
    struct collective_call call = call_of(&context->communicator, event, is_message);
    collective_issue(&call);
    int channels = is_message ? event->message.channels : event->collective.channels;
    pthread_mutex_lock(&lock);
    uintptr_t serial = ++last_serial;
    struct open_call *open = &open_calls[serial % MAX_OPEN_CALLS];
    forget(open);
    *open = (struct open_call){serial, context, call, channels, clock_ns(CLOCK_MONOTONIC)};
    pthread_mutex_unlock(&lock);
    return (void *)serial;
}

/* The proxy thread is prompt, so the truth is near the earliest that its news allows. */
static int64_t map_time(struct open_call *open, int64_t device_ns)
{
    struct context *context = open->context;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t offset_ns = context->clock.offset_ns + (now_ns - context->mapped_ns) / DRIFT_PARTS;
    context->clock =
        (struct device_clock){context->clock.is_set ? offset_ns : now_ns - device_ns, true};
    context->mapped_ns = now_ns;
    return device_clock_map(&context->clock, device_ns, open->issued_ns, now_ns);
}

static void on_channel(void *handle, uint64_t stamp, bool stops)
{
    int64_t device_ns = (int64_t)(stamp & INT64_MAX / 2);
    pthread_mutex_lock(&lock);
    struct open_call *open = &open_calls[(uintptr_t)handle % MAX_OPEN_CALLS], told = {0};
    if (open->serial != (uintptr_t)handle) {
        pthread_mutex_unlock(&lock);
        return;
    }
    int64_t ns = map_time(open, device_ns);
    bool starts = !stops && !open->started_ns;
    if (starts) {
        open->started_ns = ns;
        open->device_start_ns = device_ns;
        collective_group_hold(open->call.group);
    }
    open->device_end_ns = stops ? MAX(open->device_end_ns, device_ns) : open->device_end_ns;
    bool ends = stops && open->started_ns && --open->channels_left <= 0;
    if (starts || ends)
        told = *open;
    open->serial = ends ? 0 : open->serial;
    pthread_mutex_unlock(&lock);
    if (starts) {
        collective_start_at(&told.call, told.started_ns);
        collective_group_release(told.call.group);
    } else if (ends) {
        /* A proxy thread that was late with the start would put the end in the future. */
        int64_t end_ns = told.started_ns + (told.device_end_ns - told.device_start_ns);
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        collective_finish_at(&told.call, false, MIN(end_ns, now_ns));
    }
}

static int start_event(struct context *context, void **handle, const struct nccl_event *event,
                       uint64_t type)
{
    *handle = NULL;
    if (context && (type == NCCL_EVENT_COLLECTIVE || type == NCCL_EVENT_MESSAGE)) {
        *handle = issue(context, event, type == NCCL_EVENT_MESSAGE);
    } else if (type == NCCL_EVENT_CHANNEL && event->parent) {
        *handle = event->parent;
        on_channel(event->parent, event->channel.device_ns, false);
    }
    return 0;
}

static int record_state(void *handle, int state, const uint64_t *device_ns)
{
    if (handle && state == NCCL_STATE_CHANNEL_STOP && device_ns)
        on_channel(handle, *device_ns, true);
    return 0;
}

/* A call "stops" once it is launched. */
static int stop_event(void *handle)
{
    (void)handle;
    return 0;
}

static int finalize(void *opaque)
{
    struct context *context = opaque;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_OPEN_CALLS; i++)
        if (open_calls[i].serial && open_calls[i].context == context)
            forget(&open_calls[i]);
    pthread_mutex_unlock(&lock);
    if (context)
        collective_group_release(context->communicator.group);
    free(context);
    return 0;
}

static int init_v4(void **context, int *events, const char *name, uint64_t hash, int nodes,
                   int size, int place, void *log)
{
    (void)name, (void)nodes, (void)log;
    return init(context, events, hash, size, place);
}

static int init_v5(void **context, uint64_t hash, int *events, const char *name, int nodes,
                   int size, int place, void *log)
{
    return init_v4(context, events, name, hash, nodes, size, place, log);
}

static int start_event_v4(void *context, void **handle, const struct nccl_event *event)
{
    return start_event(context, handle, event, event->type_v4);
}

static int start_event_v5(void *context, void **handle, const struct nccl_event *event)
{
    return start_event(context, handle, event, event->type_v5);
}

EXPORTED const struct nccl_plugin ncclProfiler_v4 = {
    "steptrace", init_v4, start_event_v4, stop_event, record_state, finalize,
};
EXPORTED const struct nccl_plugin ncclProfiler_v5 = {
    "steptrace", init_v5, start_event_v5, stop_event, record_state, finalize,
};
