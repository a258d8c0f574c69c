/*
 * Folds small tensors into totals inside the job, without a stack or a record each. The collector
 * allows it for a job that makes very many of them, on one thread, and has stopped growing. If
 * more of them outlive a step than at first, folding ends, so that a leak gets its line.
 */
#pragma once

#include "recorder/pen.h"

/* A block may be in any slot of one cache line. */
#define SMALL_SLOTS_PER_LINE 8
#define SMALL_SIZE_BITS 16

/* After the allocation. False if the block is to be recorded as usual; the totals are then out. */
bool small_blocks_take(const void *block, size_t bytes);
/* The same before a free. */
bool small_blocks_release(const void *block);
/* Records the totals so far, if this thread has any. */
void small_blocks_settle(void);
void small_blocks_end_step(bool next_is_detailed);
/* For a benchmark that is about to miss frees. */
void small_blocks_forget(void);

static inline bool small_blocks_are_folded_here(void)
{
    return atomic_load_explicit(&recorder_attachment->folder, memory_order_relaxed) == &pen;
}

static inline bool small_blocks_were_folded(void)
{
    return atomic_load_explicit(&recorder_attachment->only_folder, memory_order_relaxed);
}

static inline size_t small_block_home(const void *block)
{
    return ((uintptr_t)block * 0x9e3779b97f4a7c15ULL >> 32) * SMALL_BLOCK_SLOTS >> 32;
}

static inline bool small_block_fits(const void *block, size_t bytes)
{
    return bytes - 1 < SMALL_BLOCK_BYTES && !((uintptr_t)block >> (64 - SMALL_SIZE_BITS));
}

/* The slot among the block's that holds `address`, which is NULL for an empty one. */
static inline _Atomic uint64_t *small_block_slot(const void *block, const void *address)
{
    size_t home = small_block_home(block), i = 0;
    do {
        _Atomic uint64_t *slot = &recorder_attachment->small_slots[home ^ i];
        uint64_t entry = atomic_load_explicit(slot, memory_order_relaxed);
        if (LIKELY(entry >> SMALL_SIZE_BITS == (uintptr_t)address))
            return slot;
    } while (++i < SMALL_SLOTS_PER_LINE);
    return NULL;
}

/* Gives the block's size. */
static inline int64_t small_block_vacate(_Atomic uint64_t *slot)
{
    uint64_t entry = atomic_load_explicit(slot, memory_order_relaxed);
    atomic_store_explicit(slot, 0, memory_order_relaxed);
    return (int64_t)(entry % (1 << SMALL_SIZE_BITS));
}

/* The rest is for the thread that folds. On false, it calls the first two above. */
static inline bool small_blocks_put(const void *block, size_t bytes)
{
    struct small_totals *totals = &recorder_attachment->small_totals;
    _Atomic uint64_t *slot = small_block_slot(block, NULL);
    if (UNLIKELY(!slot))
        return false;
    atomic_store_explicit(slot, (uintptr_t)block << SMALL_SIZE_BITS | bytes, memory_order_relaxed);
    totals->allocated_bytes += (int64_t)bytes;
    totals->allocated_blocks++;
    totals->live_bytes += (int64_t)bytes;
    totals->live_blocks++;
    totals->peak_bytes = MAX(totals->peak_bytes, totals->live_bytes);
    return true;
}

/* The end of the solo brings all news. Two blocks in 16 look, and the first after each record. */
static inline bool small_blocks_take_quickly(const void *block, size_t bytes)
{
    if (UNLIKELY((uint64_t)recorder_attachment->small_totals.allocated_blocks % 16 < 2) &&
        !solo_is_by(recorder_attachment->ring, &pen.writer))
        return false;
    return LIKELY(small_block_fits(block, bytes)) && small_blocks_put(block, bytes);
}

static inline bool small_blocks_release_quickly(const void *block)
{
    _Atomic uint64_t *slot = LIKELY(block) ? small_block_slot(block, block) : NULL;
    if (UNLIKELY(!slot))
        return false;
    recorder_attachment->small_totals.live_bytes -= small_block_vacate(slot);
    recorder_attachment->small_totals.live_blocks--;
    return true;
}
