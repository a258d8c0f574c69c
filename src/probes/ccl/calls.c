#include "probes/ccl/calls.h"

#include <errno.h>

#include "recorder/cost.h"
#include "recorder/record.h"
#include "recorder/recorder.h"

__thread bool ccl_is_inside;
static __thread struct stream_batch batch;
static __thread int group_depth;

int ccl_forward(const struct ccl_call *call)
{
    int (*real)(word, word, word, word, word, word, word, word, word, word) = call->real;
    const word *a = call->arguments;
    return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
}

static int64_t bytes_of(const struct ccl_library *library, const struct ccl_shape *shape,
                        const word *arguments, int members)
{
    if (shape->count == COUNT_NOTHING || shape->count == COUNT_UNKNOWN)
        return shape->count == COUNT_NOTHING ? 0 : -1;
    uint32_t type = (uint32_t)arguments[shape->type_at];
    int64_t size = type < library->type_count ? library->type_sizes[type] : 0;
    int64_t count = (int64_t)arguments[shape->count_at];
    if (shape->count == COUNT_FOR_EACH) {
        count = saturating_multiply(count, members);
    } else if (shape->count == COUNTS_IN_ARRAY) {
        const int64_t *counts = (const int64_t *)arguments[shape->count_at];
        count = counts ? 0 : -1;
        for (int i = 0; counts && i < members; i++)
            count = saturating_add(count, counts[i]);
    }
    return size && count >= 0 && count < INT64_MAX / 64 ? count * size : -1;
}

static void note_capture(const struct ccl_library *library)
{
    static _Atomic bool noted;
    if (!atomic_exchange(&noted, true))
        recorder_note("The %s calls inside captured graphs are not recorded.", library->name);
}

static void issue(const struct ccl_library *library, const struct ccl_shape *shape,
                  const word *arguments)
{
    uint32_t stack;
    int64_t step;
    bool has_origin = library->find_origin && library->find_origin(shape->operation, &stack, &step);
    struct communicator known = communicator_of(library, arguments[shape->communicator_at]);
    if (!known.group)
        return;
    void *handle = (void *)arguments[shape->communicator_at + 1];
    struct stream stream = {.handle = handle,
                            .id = stream_id_of(handle),
                            .device = {library->device_kind, (uint32_t)MAX(known.device, 0)}};
    library->runtime->examine(&stream);
    /* It runs at each replay, which no call shows, and not now. */
    if (stream.is_capturing) {
        note_capture(library);
        return;
    }
    struct collective_call call = {
        .group = known.group,
        .operation = shape->operation,
        .pattern = shape->pattern,
        .peer = shape->peer_at == NO_ARGUMENT ? -1 : (int)arguments[shape->peer_at],
        .tag = shape->pattern == PATTERN_SEND || shape->pattern == PATTERN_RECEIVE ? 0 : -1,
        .bytes = bytes_of(library, shape, arguments, known.size),
        .device = stream.device,
        .stream = stream.id,
    };
    if (has_origin)
        collective_issue_for(&call, stack, step);
    else
        collective_issue(&call);
    stream_batch_add(&batch, library->runtime, &stream, &call);
}

void ccl_issue(const struct ccl_library *library, const struct ccl_shape *shape,
               const word *arguments)
{
    if (ccl_is_inside)
        return;
    int saved_errno = errno;
    ccl_is_inside = true;
    issue(library, shape, arguments);
    ccl_is_inside = false;
    errno = saved_errno;
}

static enum launch_outcome outcome_of(const struct ccl_library *library, int result)
{
    static _Atomic bool noted;
    if (!result || result != library->in_progress)
        return result ? LAUNCH_FAILED : LAUNCH_QUEUED;
    if (batch.timings && !atomic_exchange(&noted, true))
        recorder_note("Some %s calls have no device times: their communicator is non-blocking.",
                      library->name);
    return LAUNCH_DEFERRED;
}

int ccl_launch(const struct ccl_call *call)
{
    if (ccl_is_inside)
        return ccl_forward(call);
    ccl_is_inside = true;
    int64_t began_ns = cost_begin(COST_ALWAYS);
    if (!group_depth)
        stream_batch_begin(&batch);
    cost_end(COST_ALWAYS, began_ns);
    int result = ccl_forward(call);
    int saved_errno = errno;
    began_ns = cost_begin(COST_ALWAYS);
    if (!group_depth)
        stream_batch_end(&batch, outcome_of(call->library, result));
    cost_end(COST_ALWAYS, began_ns);
    errno = saved_errno;
    ccl_is_inside = false;
    return result;
}

int ccl_collective(const struct ccl_call *call, const struct ccl_shape *shape)
{
    ccl_issue(call->library, shape, call->arguments);
    return ccl_launch(call);
}

int ccl_group_start(const struct ccl_call *call)
{
    if (ccl_is_inside)
        return ccl_forward(call);
    group_depth++;
    int result = ccl_launch(call);
    group_depth -= result != 0;
    return result;
}

int ccl_group_end(const struct ccl_call *call)
{
    group_depth -= !ccl_is_inside && group_depth > 0;
    return ccl_launch(call);
}

bool ccl_is_grouping(void)
{
    return group_depth > 0;
}

int ccl_device_wait(const struct ccl_call *call, const char *name)
{
    if (ccl_is_inside || recorder_is_paused())
        return ccl_forward(call);
    ccl_is_inside = true;
    uint64_t span = record_call_begin(SPAN_WAIT, PHASE_NONE, ACTIVITY_DEVICE_WAIT, text_of(name));
    int result = ccl_forward(call);
    record_span_end(span);
    ccl_is_inside = false;
    return result;
}
