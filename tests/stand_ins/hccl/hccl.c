/*
 * HCCL, whose calls only queue a meeting and move no data. Root info is any text that the members
 * share. It is of a CANN that has no HcclAlltoAllVC.
 */
#include "probes/hccl/hccl.h"
#include "../meeting.h"

enum { BAD_PARAMETER = 1, TYPE_COUNT = 18 };

static __thread struct launch gathered;
static __thread int depth;

static int64_t run(void *launch, int64_t reached_ns)
{
    int64_t ns = meet(launch, reached_ns);
    free(launch);
    return ns;
}

static int launch_gathered(void)
{
    if (depth || !gathered.count)
        return 0;
    struct launch *launch = malloc(sizeof *launch);
    *launch = gathered;
    gathered.count = 0;
    stand_in_queue(launch->stream, run, launch);
    return 0;
}

static int queue(struct communicator *communicator, void *stream, int type, enum role role,
                 int peer)
{
    if (type >= TYPE_COUNT)
        return BAD_PARAMETER;
    gathered.stream = stream;
    gathered.parts[gathered.count++] = (struct part){communicator, role, peer};
    return launch_gathered();
}

int HcclGroupStart(void)
{
    depth++;
    return 0;
}

int HcclGroupEnd(void)
{
    depth--;
    return launch_gathered();
}

int HcclCommInitRootInfo(uint32_t size, const char *root, uint32_t place,
                         struct communicator **made)
{
    *made = communicator_open(root, (int)size, (int)place);
    return 0;
}

/* The real ones call each other too. */
int HcclCommInitRootInfoConfig(uint32_t size, const char *root, uint32_t place, const void *options,
                               struct communicator **made)
{
    (void)options;
    return HcclCommInitRootInfo(size, root, place, made);
}

int HcclCreateSubCommConfig(struct communicator **parent, uint32_t size, const uint32_t *places,
                            uint64_t id, uint32_t place, const void *options,
                            struct communicator **made)
{
    char name[64];
    snprintf(name, sizeof name, "%.20s.%u.%u", (*parent)->name, (unsigned)id, places[0]);
    return HcclCommInitRootInfoConfig(size, name, place, options, made);
}

int HcclCommDestroy(struct communicator *communicator)
{
    free(communicator);
    return 0;
}

int HcclGetRankSize(const struct communicator *communicator, int *size)
{
    *size = communicator->size;
    return 0;
}

int HcclGetRankId(const struct communicator *communicator, int *place)
{
    *place = communicator->place;
    return 0;
}

int HcclBatchSendRecv(const struct hccl_message *messages, uint32_t count,
                      struct communicator *communicator, void *stream)
{
    depth++;
    for (const struct hccl_message *at = messages; at < messages + count; at++)
        queue(communicator, stream, (int)at->type, at->is_receive ? RECEIVING : SENDING,
              (int)at->peer);
    depth--;
    return launch_gathered();
}

int HcclBarrier(struct communicator *communicator, void *stream)
{
    return queue(communicator, stream, 0, AMONG_ALL, 0);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define CALL(name, role, peer, ...)                                        \
    int name(__VA_ARGS__, struct communicator *communicator, void *stream) \
    {                                                                      \
        return queue(communicator, stream, type, role, peer);              \
    }
#define COLLECTIVE(name, ...) CALL(name, AMONG_ALL, 0, __VA_ARGS__)

COLLECTIVE(HcclAllReduce, void *in, void *out, uint64_t count, int type, int op)
COLLECTIVE(HcclBroadcast, void *data, uint64_t count, int type, int root)
COLLECTIVE(HcclAllGather, void *in, void *out, uint64_t count, int type)
COLLECTIVE(HcclAllGatherV, void *in, uint64_t count, void *out, void *counts, void *at, int type)
COLLECTIVE(HcclReduceScatter, void *in, void *out, uint64_t count, int type, int op)
COLLECTIVE(HcclReduceScatterV, void *in, void *counts, void *at, void *out, uint64_t count,
           int type, int op)
COLLECTIVE(HcclReduce, void *in, void *out, uint64_t count, int type, int op, int root)
COLLECTIVE(HcclScatter, void *in, void *out, uint64_t count, int type, int root)
COLLECTIVE(HcclAlltoAll, void *in, uint64_t count, int type, void *out, uint64_t out_count,
           int out_type)
COLLECTIVE(HcclAlltoAllV, void *in, void *counts, void *at, int type, void *out, void *out_counts,
           void *out_at, int out_type)
CALL(HcclSend, SENDING, peer, void *data, uint64_t count, int type, int peer)
CALL(HcclRecv, RECEIVING, peer, void *data, uint64_t count, int type, int peer)
