/* Chooses the blocks to record. Every byte has the same chance, whatever the job's pattern. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* The mean distance between samples, and the size from which every block is recorded exactly. */
#define SAMPLE_BYTES (64 << 10)

extern __thread int64_t sampler_bytes_left;

uint64_t sampler_draw(void);

/* The bytes that this block stands for, which is 0 for most. */
static inline uint64_t sampler_weigh(size_t size)
{
    if (UNLIKELY(size >= SAMPLE_BYTES))
        return size;
    sampler_bytes_left -= (int64_t)size;
    return LIKELY(sampler_bytes_left >= 0) ? 0 : sampler_draw();
}
