/* A vendor's management library, as a device reader uses it. Any call may hang or crash. */
#pragma once

#include "collector/devices/messages.h"

struct device_poll {
    const struct device_request *request;
    int socket;
    struct device_message reading;
    const char *refusals[HOST_COUNTER_COUNT]; /* why a counter is missing from this reading */
};

struct vendor {
    const char *name;
    /* Loads the library. Gives the number of devices, and the first one's model if it can. */
    int (*open)(struct device_poll *poll, struct error *err);
    int (*choose)(struct device_poll *poll, struct error *err);
    void (*read_basics)(struct device_poll *poll);
    void (*read[DEVICE_SOURCE_COUNT])(struct device_poll *poll);
};

extern const struct vendor nvml_vendor, dcmi_vendor;

static inline const struct vendor *vendor_of(enum device_kind kind)
{
    return kind == DEVICE_CUDA ? &nvml_vendor : &dcmi_vendor;
}

/* The first of `names` that loads. NULL ends them. */
void *vendor_load(const char *const *names, struct error *err);
/* Stores the value, or if `refusal` is not NULL, the reason that there is none. */
void vendor_put(struct device_poll *poll, enum host_counter counter, const char *refusal,
                int64_t value);
void vendor_put_throttling(struct device_poll *poll, const char *refusal, bool by_power,
                           bool by_heat, bool by_either);
void vendor_note(struct device_poll *poll, const char *format, ...) PRINTF_LIKE(2, 3);

/* The whole life of a reader, which takes its request from the socket. */
int vendor_serve(int socket);
