/* What goes into a PROF directory. Zeroed is everything, as text. */
#pragma once

#include <stdio.h>

#include "model/event.h"

/* The timeline's groups of tracks. */
enum msprof_layer {
    LAYER_MARKS,
    LAYER_FRAMEWORK,
    LAYER_CALLS,
    LAYER_CPU,
    LAYER_MEMORY,
    LAYER_NETWORK,
    LAYER_DISK,
    LAYER_BLOCKING_CALLS,
    LAYER_TASKS, /* from here on, each device has its own */
    LAYER_STEPS,
    LAYER_CLOCK,
    LAYER_DEVICE_MEMORY,
    LAYER_DEVICE_COUNTERS,
    LAYER_COMMUNICATION,
    LAYER_OVERLAP,
    LAYER_COUNT
};

enum msprof_omission {
    WITHOUT_TASKS = 1,
    WITHOUT_DETAILS = 2, /* types, shapes and collectives */
    WITHOUT_CALLS = 4,   /* but for those of CANN's runtime */
    WITHOUT_RUNTIME_CALLS = 8,
    WITHOUT_MARKS = 16,
};

struct msprof_options {
    uint32_t omissions, hidden_layers; /* the second has a bit for each layer */
    bool database_only, tables_as_json;
    /* Names and numbers between commas; empty for no choice. */
    char included_domains[1024], excluded_domains[1024], devices[256];
    int64_t slice_rows; /* 0 for msprof's own limit */
};

/* By its key in the file of msprof's --reports. NULL if it has none. */
const char *msprof_layer_key(enum msprof_layer layer);

static inline bool msprof_device_is_chosen(const struct msprof_options *options,
                                           struct device device)
{
    char number[16];
    snprintf(number, sizeof number, "%u", device.index);
    return !*options->devices || text_is_listed(text_of(number), options->devices);
}
