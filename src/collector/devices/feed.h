/* Turns what one reader says into counters and notes. */
#pragma once

#include "collector/devices/reader.h"
#include "collector/watched.h"

/* Zeroed but for the first three is stopped. */
struct device_feed {
    struct process *owner;
    struct trace_writer *writer;
    struct watched *watched; /* NULL for a machine, whose names then carry the device */

    bool is_started; /* it stays so after its reader has ended */
    struct device_reader reader;
    struct device device;
    uint32_t sources, generation;
    int64_t interval_ns, looked_ns, silent_ns;
    bool has_read;
    /* Set from outside: readings in between are stored as their mean, so long steps stay small. */
    int64_t stride, readings_held;
    struct held_sum {
        int64_t sum, count;
    } held[FIRST_CARD_COUNTER_ON_REQUEST];
    int64_t written[HOST_COUNTER_COUNT];
};

void device_feed_start(struct device_feed *feed, const struct device_request *request,
                       int64_t now_ns);
/* Gives the time for the next look. */
int64_t device_feed_look(struct device_feed *feed, int64_t now_ns);
void device_feed_stop(struct device_feed *feed, int64_t now_ns);
