/* Decides when a process may fold its small tensors itself; see recorder/small_blocks.h. */
#pragma once

#include "ring/layout.h"

/* Zeroed is new. */
struct fold_permit {
    bool is_given, has_other_threads;
    uint32_t thread, refusals;
    /* Since the live bytes last rose. */
    int64_t calm_steps, calm_since_ns, highest_bytes, small_blocks;
};

/* For each allocation or free of a tensor on the CPU. A free has no size. */
static inline void fold_permit_take_block(struct fold_permit *permit, uint32_t thread,
                                          int64_t bytes)
{
    permit->has_other_threads |= thread != permit->thread;
    permit->thread = thread;
    permit->small_blocks += bytes > 0 && bytes <= SMALL_BLOCK_BYTES;
}

/* For a step that `thread` of the job has ended. */
void fold_permit_end_step(struct fold_permit *permit, struct control_words *words, uint32_t thread,
                          int64_t live_bytes, int64_t now_ns);
