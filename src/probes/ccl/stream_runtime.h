/* What timing a stream asks of a vendor's runtime. None of it may wait for the device. */
#pragma once

#include "model/event.h"

struct stream {
    void *handle;
    void *context; /* NULL if it cannot be timed */
    uint32_t id;
    struct device device;
    bool is_capturing;
};

enum event_state { EVENT_IS_PENDING, EVENT_IS_DONE, EVENT_IS_BROKEN };

struct stream_runtime {
    /* On the job's threads, whose state they leave as it was. */
    void (*examine)(struct stream *stream);
    void *(*create_event)(void *context);
    bool (*record_event)(void *event, void *stream);
    /* On the poller. After `enter`, its calls cannot spoil another thread's graph capture. */
    bool (*enter)(void *context);
    enum event_state (*query_event)(void *event);
    int (*elapsed_ms)(float *ms, void *from, void *to);
    int (*destroy_event)(void *event);
};

/* For a runtime that gives its streams no number. */
static inline uint32_t stream_id_of(const void *handle)
{
    return (uint32_t)((uintptr_t)handle >> 4) & INT32_MAX;
}
