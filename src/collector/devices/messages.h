/* What passes between the collector and a device reader, which is a process of its own. */
#pragma once

#include "model/host_counter.h"

#define DEVICE_READER_COMMAND "device-reader"
#define MAX_DEVICES 64

enum reader_task {
    READ_FOR_PROCESS, /* `device.index` is the job's own number */
    READ_FOR_MACHINE, /* it is a place in the library's list */
    READ_LIST,        /* one MESSAGE_LIST, or a note */
};

/* The variables by which a job renumbers its devices. */
struct device_variables {
    bool are_known, has_visible, in_bus_order;
    char visible[2048];
};

struct device_request {
    uint32_t task;
    struct device device;
    uint32_t sources; /* a bit for each device_source; 0 for the counters that are always on */
    int64_t interval_ns, pid;
    struct device_variables variables;
};

enum device_message_kind { MESSAGE_READING, MESSAGE_NOTE, MESSAGE_LIST };

struct device_message {
    uint32_t kind, device_count;
    int64_t values[HOST_COUNTER_COUNT]; /* -1 for what was not read */
    char text[500];                     /* a note, or the first device's model */
};
