/* Finds the physical device behind a job's own number, or says why that cannot be known. */
#pragma once

#include "collector/devices/messages.h"

/* What a job can compute on: a whole device, or a MIG instance of one. */
struct candidate {
    char uuid[96], model[96];
    uint64_t bus_address;
    bool is_instance;
};

struct candidates {
    struct candidate *items; /* NPUs are listed by their logic id, and need none of these */
    int count;
    /* Whether the library says that the process is on it. In a container it may never say so. */
    bool (*runs_process)(int candidate, int64_t pid);
};

/* Gives a place among the candidates, or -1. */
int choose_device(const struct device_request *request, const struct candidates *candidates,
                  struct error *err);
