/* sysTrace's mspti tables: markers, whose rows are joined into calls, kernels and runtime calls. */
#pragma once

#include "import/systrace/entries.h"
#include "model/event.h"

/* Times are -1 where the table has none. Texts last until the callback returns. */
struct systrace_call {
    int64_t id;
    struct text name;
    struct call_side {
        int64_t begin_ns, end_ns;
        uint32_t owner, lane; /* a process and its thread, or a device and its stream */
    } host, device;
    /* `operation` is HCCL's name for it, and empty for a marker that is no collective. */
    struct text operation, group, data_type;
    int64_t count;
    struct text kernel_type;
};

typedef void systrace_call_taker(void *context, const struct systrace_call *call);

enum systrace_kind systrace_calls_kind(struct text head);
const char *systrace_calls_lack_column(struct text head);
/* A kernel has only a device's side, and a runtime call a host's. Their `id` joins them. */
int systrace_calls_read(const char *path, enum systrace_kind kind, systrace_call_taker *take,
                        void *context, struct notes *notes, struct error *err);

static inline bool call_side_is_whole(const struct call_side *side)
{
    return side->begin_ns >= 0 && side->end_ns >= side->begin_ns;
}

static inline bool systrace_call_is_timed_collective(const struct systrace_call *call)
{
    return call->operation.size && call_side_is_whole(&call->device);
}

static inline int64_t systrace_call_issued_ns(const struct systrace_call *call)
{
    return call->host.begin_ns >= 0 ? MIN(call->host.begin_ns, call->device.begin_ns)
                                    : call->device.begin_ns;
}
