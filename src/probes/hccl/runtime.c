#include "probes/hccl/runtime.h"

#include <pthread.h>

#include "recorder/recorder.h"
#include "recorder/symbols.h"

_Atomic int acl_open_captures;

static struct {
    int (*get_device)(int32_t *device);
    int (*get_context)(void **context);
    int (*set_context)(void *context);
    int (*create_event)(void **event, uint32_t flags);
    int (*record_event)(void *event, void *stream);
    int (*query_event)(void *event, int *status);
    int (*elapsed_ms)(float *ms, void *from, void *to);
    int (*destroy_event)(void *event);
    bool has_events;
    /* Newer than CANN 8.0. */
    int (*get_stream_id)(void *stream, int32_t *id);
    int (*get_capture)(void *stream, int *status, void **graph);
    int (*exchange_capture_mode)(int *mode);
} acl;

static void load(void)
{
    acl.get_device = symbol_find("aclrtGetDevice");
    acl.get_context = symbol_find("aclrtGetCurrentContext");
    acl.set_context = symbol_find("aclrtSetCurrentContext");
    /* The older kinds of event are few, and recording one waits until another is free. */
    acl.create_event = symbol_find("aclrtCreateEventExWithFlag");
    acl.record_event = symbol_find("aclrtRecordEvent");
    acl.query_event = symbol_find("aclrtQueryEventStatus");
    acl.elapsed_ms = symbol_find("aclrtEventElapsedTime");
    acl.destroy_event = symbol_find("aclrtDestroyEvent");
    acl.get_stream_id = symbol_find("aclrtStreamGetId");
    acl.get_capture = symbol_find("aclmdlRICaptureGetInfo");
    acl.exchange_capture_mode = symbol_find("aclmdlRICaptureThreadExchangeMode");
    acl.has_events = acl.get_context && acl.set_context && acl.create_event && acl.record_event &&
                     acl.query_event && acl.elapsed_ms && acl.destroy_event;
    if (!acl.has_events)
        recorder_note("HCCL's calls have no device times: this AscendCL lacks a function for "
                      "events.");
}

static void examine(struct stream *stream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    int32_t number;
    if (acl.get_device && acl.get_device(&number) == 0 && number >= 0)
        stream->device.index = (uint32_t)number;
    if (acl.get_stream_id && acl.get_stream_id(stream->handle, &number) == 0 && number >= 0)
        stream->id = (uint32_t)number;
    /* Chips without graphs refuse the question. */
    int status;
    bool is_answered =
        acl.get_capture && acl.get_capture(stream->handle, &status, &(void *){NULL}) == 0;
    stream->is_capturing = is_answered && status != ACL_NOT_CAPTURING;
    if (!acl.has_events || acl_open_captures > 0 || acl.get_context(&stream->context) != 0)
        stream->context = NULL;
}

static void *create_event(void *context)
{
    (void)context; /* it is the current one */
    void *event;
    return acl.create_event(&event, ACL_TIMED_EVENT | ACL_TRACKED_EVENT) == 0 ? event : NULL;
}

static bool record_event(void *event, void *stream)
{
    return acl.record_event(event, stream) == 0;
}

/* The mode covers a capture that begins amid a poll. */
static bool enter(void *context)
{
    if (acl_open_captures > 0 || acl.set_context(context) != 0)
        return false;
    static __thread bool is_relaxed;
    if (!is_relaxed && acl.exchange_capture_mode)
        acl.exchange_capture_mode(&(int){ACL_RELAXED_CAPTURE});
    return is_relaxed = true;
}

static enum event_state query_event(void *event)
{
    int status;
    if (acl.query_event(event, &status) != 0)
        return EVENT_IS_BROKEN;
    return status == ACL_EVENT_COMPLETE ? EVENT_IS_DONE : EVENT_IS_PENDING;
}

static int elapsed_ms(float *ms, void *from, void *to)
{
    return acl.elapsed_ms(ms, from, to);
}

static int destroy_event(void *event)
{
    return acl.destroy_event(event);
}

const struct stream_runtime acl_runtime = {
    examine, create_event, record_event, enter, query_event, elapsed_ms, destroy_event,
};
