/* NCCL's profiler plugin, versions 4 and 5, as far as we read it. Later releases take version 5. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    NCCL_EVENT_COLLECTIVE = 1 << 1,
    NCCL_EVENT_MESSAGE = 1 << 2,
    NCCL_EVENT_CHANNEL = 1 << 6,
    NCCL_STATE_CHANNEL_STOP = 22,
};

struct nccl_event {
    union {
        uint8_t type_v4;
        uint64_t type_v5;
    };
    void *parent;
    int rank;
    union {
        struct {
            uint64_t number;
            const char *function;
            const void *input, *output;
            size_t count;
            int root;
            const char *type;
            uint8_t channels;
        } collective;
        struct {
            const char *function;
            const void *buffer;
            const char *type;
            size_t count;
            int peer;
            uint8_t channels;
        } message;
        struct {
            uint8_t id;
            uint64_t device_ns;
        } channel;
    };
};

struct nccl_plugin {
    const char *name;
    void *init; /* its arguments differ by version */
    int (*start_event)(void *context, void **handle, const struct nccl_event *event);
    int (*stop_event)(void *handle);
    int (*record_state)(void *handle, int state, const uint64_t *device_ns);
    int (*finalize)(void *context);
};
