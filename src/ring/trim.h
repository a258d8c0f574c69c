/* Gives the kernel back the part of a ring that only a past burst needed. Zeroed is ready. */
#pragma once

#include "ring/layout.h"

#define TRIM_INTERVAL_NS (30 * NS_PER_SECOND)

struct ring_trim {
    uint32_t touched, in_use; /* a bit for 64 chunks: since their last trim, and of late */
    int64_t due_ns;
};

/* Once a pass, before its chunks are freed. */
void ring_trim(struct ring_trim *trim, struct ring *ring, int64_t now_ns);
