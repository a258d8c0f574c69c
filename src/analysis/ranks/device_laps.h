/*
 * Laps of a rank whose collectives have device times. Its host only queues work, so a lap ends
 * once the device has finished the calls that the step issued, and it is the device that waits.
 */
#pragma once

#include "base/intervals.h"
#include "base/map.h"
#include "model/event.h"

struct laps;
struct beat;

/* Zeroed is empty. */
struct device_laps {
    /* Host steps whose calls are not all done, oldest first. The last has not ended. */
    struct host_step {
        struct event event;
        int64_t forwards, backwards;
        int64_t unstarted, running, finished_ns;
        bool has_tasks, is_spoilt;
    } * steps;
    size_t count, capacity;
    uint64_t first_serial; /* of `steps[0]` */
    bool is_overtaken;     /* a later step's call has finished, so its own never will */

    /* Once calls are issued late, by another thread, a step has all its own when a later has one.
     */
    bool issues_late;
    uint64_t issuing_serial;

    struct map issued_ns, states; /* by call */
    int64_t outstanding, running;
    int host_waits;
    uint64_t forward_kind; /* of the latest call that was issued in a forward pass */
    int64_t now_ns, end_ns, host_end_ns, exposed_ns;
    struct intervals work;
    struct beat *spare;
    size_t spare_capacity;
};

/* Whether any of the rank's first calls on a device gets a time from it. */
bool device_laps_are_timed(const struct laps *laps);
/* Takes every event. False for one that the host's laps must take too. */
bool device_laps_take(struct laps *laps, const struct event *event);
/* Gives the oldest step, once it is done, or with `now` at once. */
bool device_laps_pop(struct laps *laps, bool now, struct event *step);
/* For a lap that has all its beats: adds its waits, and shares out its time. */
void device_laps_settle(struct laps *laps);
void device_laps_free(struct device_laps *device);
