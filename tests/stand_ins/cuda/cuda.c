/* The CUDA driver's streams, events and graph capture, and the runtime's wait for a stream. */
#include "../simulated_stream.h"

enum { INVALID_CONTEXT = 201, NOT_READY = 600 };

static char contexts[16], *primary;
static __thread char *context, *outer_context;

int cudaSetDevice(int device)
{
    context = primary = &contexts[device];
    return 0;
}

int cudaDeviceReset(void)
{
    is_reset = true;
    return 0;
}

int cudaStreamSynchronize(struct simulated_stream *stream)
{
    return stream_synchronise(stream);
}

int cuCtxGetDevice(int *device)
{
    *device = context ? (int)(context - contexts) : -1;
    return context ? 0 : INVALID_CONTEXT;
}

int cuCtxSetCurrent(void *current)
{
    context = current;
    return 0;
}

int cuCtxPushCurrent_v2(void *current)
{
    outer_context = context;
    return cuCtxSetCurrent(current);
}

int cuCtxPopCurrent_v2(void **popped)
{
    *popped = context;
    return cuCtxSetCurrent(outer_context);
}

int cuStreamCreate(struct simulated_stream **stream)
{
    *stream = stream_create();
    return 0;
}

int cuStreamGetCtx(const struct simulated_stream *stream, void **owner)
{
    tally.spoilt_captures += stream->is_capturing;
    *owner = primary;
    return 0;
}

int cuStreamBeginCapture(struct simulated_stream *stream)
{
    return stream_capture(stream, true);
}

int cuStreamEndCapture(struct simulated_stream *stream)
{
    return stream_capture(stream, false);
}

int cuStreamIsCapturing(const struct simulated_stream *stream, int *status)
{
    *status = stream->is_capturing;
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    return exchange_capture_mode(mode);
}

int cuEventCreate(struct simulated_event **event, unsigned flags)
{
    return context && !flags && !getenv("STAND_IN_NO_EVENTS") ? event_create(event)
                                                              : INVALID_CONTEXT;
}

int cuEventRecord(struct simulated_event *event, struct simulated_stream *stream)
{
    return event_record(event, stream);
}

int cuEventQuery(const struct simulated_event *event)
{
    return event_has_passed(event) ? 0 : NOT_READY;
}

int cuEventElapsedTime(float *ms, const struct simulated_event *from,
                       const struct simulated_event *to)
{
    return event_elapsed(ms, from, to) ? 0 : NOT_READY;
}

int cuEventDestroy_v2(const struct simulated_event *event)
{
    return event_destroy(event);
}
