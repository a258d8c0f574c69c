/* What differs between the libraries that queue collectives on a device: HCCL and NCCL. */
#pragma once

#include "probes/ccl/stream_times.h"
#include "recorder/foreign_call.h"

struct communicator;

struct ccl_library {
    const char *name;
    enum device_kind device_kind;
    const struct stream_runtime *runtime;
    /* Fills in all but the group. */
    bool (*describe)(word handle, struct communicator *communicator);
    /* Of an element, by the library's number for its type; 0 if unknown. */
    const uint8_t *type_sizes;
    size_t type_count;
    /* The result that says "accepted, and launched later", or 0 if there is none. */
    int in_progress;
    /* For a framework that calls from a thread of its own: who asked. May be NULL. */
    bool (*find_origin)(const char *operation, uint32_t *stack, int64_t *step);
};
