/* A part of the collector that looks at a process or the machine from outside, now and then. */
#pragma once

#include <stdint.h>

struct observer {
    /* Called once `due_ns` has come or `fd` can be read. Times are those of events. */
    void (*look)(struct observer *observer, int64_t now_ns);
    /* May post last events. The process may be gone. */
    void (*close)(struct observer *observer, int64_t now_ns);
    int64_t due_ns;
    int fd; /* -1 for none; only a look may change it, by closing it */
};
