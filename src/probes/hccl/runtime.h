/* AscendCL's streams and events. */
#pragma once

#include "probes/ccl/stream_runtime.h"

enum {
    ACL_TIMED_EVENT = 0x8,   /* ACL_EVENT_TIME_LINE */
    ACL_TRACKED_EVENT = 0x2, /* ACL_EVENT_CAPTURE_STREAM_PROGRESS */
    ACL_EVENT_COMPLETE = 1,
    ACL_NOT_CAPTURING = 0,
    ACL_RELAXED_CAPTURE = 2,
};

extern const struct stream_runtime acl_runtime;
/* Graph captures in this process. No event is asked about during one. */
extern _Atomic int acl_open_captures;
