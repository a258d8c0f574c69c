/* A process's operators or kernels in one list, with each tensor block counted for one of them. */
#pragma once

#include "analysis/home_device.h"
#include "model/source.h"

enum sequence_kind { OUTER_OPERATORS, INNERMOST_OPERATORS, DEVICE_KERNELS, SEQUENCE_KIND_COUNT };

struct allocation_sequence {
    struct allocating_entry {
        uint32_t name;
        int64_t bytes;
    } * entries; /* operators by their ends, kernels by their launches */
    size_t count, capacity;
};

struct allocation_sequences {
    struct home_device home;
    int64_t bytes; /* all that was allocated, in an entry or not */
    struct allocation_sequence of[SEQUENCE_KIND_COUNT];
};

void allocation_sequences_read(struct allocation_sequences *sequences, struct source *source,
                               const struct process *process, const struct selection *selection,
                               struct table *names);
void allocation_sequences_free(struct allocation_sequences *sequences);
