/* Small blocks that were counted together, and have no events or stacks of their own. */
#pragma once

#include <stdint.h>

#define SMALL_BLOCK_BYTES 4096
/* The one frame of their stack. */
#define SMALL_BLOCKS_LABEL "(small short-lived tensors)"

struct small_totals {
    int64_t allocated_bytes, allocated_blocks, peak_bytes; /* since the totals before */
    int64_t live_bytes, live_blocks;
};
