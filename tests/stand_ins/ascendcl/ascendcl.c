/* AscendCL's streams, events and graph capture. Like the real one, it needs a current context. */
#include "../simulated_stream.h"

enum { NO_CONTEXT = 107002, NOT_COMPLETE = 207000, TIME_LINE = 8 };

static char contexts[16];
static __thread char *context;

int aclrtSetDevice(int32_t device)
{
    is_reset = false;
    context = &contexts[device];
    return 0;
}

int aclrtGetDevice(int32_t *device)
{
    *device = context ? (int32_t)(context - contexts) : -1;
    return context ? 0 : NO_CONTEXT;
}

int aclrtGetCurrentContext(void **current)
{
    *current = context;
    return context ? 0 : NO_CONTEXT;
}

int aclrtSetCurrentContext(void *current)
{
    context = current;
    return 0;
}

int aclrtResetDevice(int32_t device)
{
    (void)device;
    is_reset = true;
    return 0;
}

int aclrtCreateStream(struct simulated_stream **stream)
{
    *stream = stream_create();
    return 0;
}

int aclrtDestroyStream(struct simulated_stream *stream)
{
    stream->is_destroyed = true;
    return 0;
}

int aclrtStreamGetId(const struct simulated_stream *stream, int32_t *id)
{
    *id = stream->id;
    return 0;
}

int aclrtSynchronizeStream(struct simulated_stream *stream)
{
    return stream_synchronise(stream);
}

int aclrtCreateEventExWithFlag(struct simulated_event **event, uint32_t flags)
{
    return context && flags & TIME_LINE && !getenv("STAND_IN_NO_EVENTS") ? event_create(event)
                                                                         : NO_CONTEXT;
}

/* Without an event, it stands for the framework's own. */
int aclrtRecordEvent(struct simulated_event *event, struct simulated_stream *stream)
{
    return !context ? NO_CONTEXT : event ? event_record(event, stream) : 0;
}

int aclrtQueryEventStatus(const struct simulated_event *event, int *status)
{
    *status = event_has_passed(event);
    return context ? 0 : NO_CONTEXT;
}

int aclrtEventElapsedTime(float *ms, const struct simulated_event *from,
                          const struct simulated_event *to)
{
    return event_elapsed(ms, from, to) ? 0 : NOT_COMPLETE;
}

int aclrtDestroyEvent(const struct simulated_event *event)
{
    return event_destroy(event);
}

int aclmdlRICaptureBegin(struct simulated_stream *stream)
{
    return stream_capture(stream, true);
}

int aclmdlRICaptureEnd(struct simulated_stream *stream)
{
    return stream_capture(stream, false);
}

int aclmdlRICaptureGetInfo(const struct simulated_stream *stream, int *status, void **graph)
{
    *status = stream->is_capturing;
    *graph = NULL;
    return 0;
}

int aclmdlRICaptureThreadExchangeMode(int *mode)
{
    return exchange_capture_mode(mode);
}
