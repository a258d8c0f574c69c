/*
 * The profiler records no waits for gloo. A wait is taken to be a pause of the stepping thread,
 * between its operators, during which a call ended.
 */
#pragma once

#include "base/intervals.h"
#include "import/kineto/record.h"

/* Zeroed is empty. */
struct kineto_pauses {
    struct pause {
        struct interval whole, wait;
    } * items; /* in order */
    size_t count, capacity;
    uint32_t thread;
    int64_t busy_until_ns;
};

/* For work of the stepping thread, in the order in which it began. */
void kineto_pauses_take_work(struct kineto_pauses *pauses, uint32_t thread, int64_t begin_ns,
                             int64_t end_ns);
/* Gives the time by which the call had finished. */
int64_t kineto_pauses_take_call(struct kineto_pauses *pauses, int64_t begin_ns, int64_t end_ns);
/* Feeds the waits. */
void kineto_pauses_flush(const struct kineto_pauses *pauses, struct feed *feed);
