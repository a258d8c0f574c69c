/* What records a window at level kernel: mspti or CANN's profiler. The poller alone calls it. */
#pragma once

#include "model/event.h"

struct ascend_backend {
    /* False after a note. */
    bool (*open)(struct device device);
    /* Whether more of the window's work has come in. May be NULL. */
    bool (*flush)(void);
    void (*close)(void);
};

extern const struct ascend_backend mspti_backend, aclprof_backend;
