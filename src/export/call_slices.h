/* Joins the stages of one process's collectives into whole calls. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "base/table.h"
#include "model/event.h"

struct whole_call {
    struct collective call;
    int64_t step, issued_ns, started_ns; /* -1 for a start that was not seen */
};

struct call_slices {
    struct map places; /* call to index in `open` */
    struct open_call {
        struct whole_call whole;
        uint32_t group, members, operation;
    } * open;
    size_t count, capacity;
    struct table texts;
};

/* Whether the event finishes a call, which is then in `whole`. */
bool call_slices_take(struct call_slices *slices, const struct event *event,
                      struct whole_call *whole);
/* One of the calls that never finished. False once there is none, and then all is freed. */
bool call_slices_take_open(struct call_slices *slices, struct whole_call *whole);
void call_slices_free(struct call_slices *slices);

/* A call on a device begins when its stream gets there. -1 if that is unknown. */
static inline int64_t whole_call_begin_ns(const struct whole_call *whole)
{
    if (whole->call.time_is_doubtful)
        return -1;
    return whole->call.device.kind == DEVICE_CPU ? whole->issued_ns : whole->started_ns;
}
