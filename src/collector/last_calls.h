/* A process's unfinished calls, and its last in each group, in bounded space. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "collector/watched.h"

struct kept_call {
    struct last_call last; /* without its texts */
    uint32_t group, members, operation, thread;
};

struct last_calls {
    struct table texts;
    struct kept_call *open, *newest; /* oldest first; by group */
    size_t open_count, open_capacity, group_count, group_capacity;
    struct kept_call failed;
    bool has_device_times;
    struct map groups, uses_by_stack;
};

/* Takes any stage, seen on `thread`. Gives the thread that issued the call, or 0. */
uint32_t last_calls_take(struct last_calls *calls, const struct collective *call, uint32_t thread);
/* Whether a device that tells of its calls has one that it has not finished. */
bool last_calls_await_device(const struct last_calls *calls);
void last_calls_write(const struct last_calls *calls, struct watched *watched);
void last_calls_free(struct last_calls *calls);
