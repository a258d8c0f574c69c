#pragma once

#include <stdbool.h>

#define JETSON_NOTE                                                                            \
    "This is a Jetson: its GPU shares the host's memory, so the host's limit is the device's " \
    "too. tegrastats shows what NVML does not give here."

/* `root` is what /etc and /proc lie under: "" but in tests. */
bool jetson_is_here(const char *root);
