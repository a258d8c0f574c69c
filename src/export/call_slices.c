#include "export/call_slices.h"

#include <stdlib.h>

#include "model/tasks.h"

#define MAX_OPEN_CALLS 65536

static void open_call(struct call_slices *slices, const struct event *event)
{
    const struct collective *call = &event->collective;
    if (slices->count == MAX_OPEN_CALLS || map_find(&slices->places, call->call))
        return;
    ARRAY_RESERVE(slices->open, slices->capacity, slices->count + 1);
    struct open_call *open = &slices->open[slices->count];
    open->whole = (struct whole_call){*call, collective_step(event), event->time_ns, -1};
    open->group = table_add(&slices->texts, call->group);
    open->members = table_add(&slices->texts, call->members);
    open->operation = table_add(&slices->texts, call->operation);
    *map_at(&slices->places, call->call) = slices->count++;
}

bool call_slices_take(struct call_slices *slices, const struct event *event,
                      struct whole_call *whole)
{
    const struct collective *call = &event->collective;
    if (call->stage == COLLECTIVE_ISSUED)
        open_call(slices, event);
    const uint64_t *place = map_find(&slices->places, call->call);
    if (!place || call->stage == COLLECTIVE_ISSUED)
        return false;
    size_t index = *place;
    if (call->stage == COLLECTIVE_STARTED) {
        slices->open[index].whole.started_ns = call->time_is_doubtful ? -1 : event->time_ns;
        return false;
    }
    *whole = slices->open[index].whole;
    whole->call = *call;
    slices->open[index] = slices->open[--slices->count];
    *map_at(&slices->places, slices->open[index].whole.call.call) = index;
    map_remove(&slices->places, call->call);
    return true;
}

bool call_slices_take_open(struct call_slices *slices, struct whole_call *whole)
{
    if (!slices->count) {
        call_slices_free(slices);
        return false;
    }
    const struct open_call *open = &slices->open[--slices->count];
    *whole = open->whole;
    whole->call.group = table_text(&slices->texts, open->group);
    whole->call.members = table_text(&slices->texts, open->members);
    whole->call.operation = table_text(&slices->texts, open->operation);
    whole->call.timed_by = text_of("");
    return true;
}

void call_slices_free(struct call_slices *slices)
{
    map_free(&slices->places);
    table_free(&slices->texts);
    free(slices->open);
    *slices = (struct call_slices){0};
}
