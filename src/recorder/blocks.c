#include "recorder/blocks.h"

#include "recorder/cost.h"
#include "recorder/detail.h"

/* So that threads which record side by side do not fight over the solo. */
#define STAMPS_BEFORE_SOLO 16

static __thread uint32_t stamps;

bool blocks_need_only_order(const struct ring *ring)
{
    return !detail_on && !recorder_paused && !ring->control.bell && !source_is_off(SOURCE_MEMORY);
}

void block_close_and_go_solo(struct record head)
{
    ring_commit_and_go_solo(&pen.writer, head);
    /* What changed meanwhile found no solo to end. */
    if (!blocks_need_only_order(pen.writer.ring))
        solo_end(pen.writer.ring);
    pen_put_down();
}

void record_stamped_block(struct record head, uint64_t address, uint64_t bytes)
{
    enum priority priority = head.type == RECORD_OUT_OF_MEMORY ? PRIORITY_VITAL : PRIORITY_NORMAL;
    struct record_block *record =
        pen_open(head.size, priority, head.type != RECORD_FREE && head.type != RECORD_WEIGHTS);
    if (!record)
        return;
    block_fill(record, head, address, bytes);
    if (++stamps % STAMPS_BEFORE_SOLO || !blocks_need_only_order(pen.writer.ring))
        pen_close(head);
    else
        block_close_and_go_solo(head);
}

void record_allocation(struct pool_id pool, uint64_t address, uint64_t bytes, uint32_t stack)
{
    if (pen_is_solo())
        record_solo_block(RECORD_ALLOCATE, pool, address, bytes, stack);
    else
        record_stamped_block(block_head(RECORD_ALLOCATE, pool, stack), address, bytes);
}

void record_free(struct pool_id pool, uint64_t address)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    if (pen_is_solo())
        record_solo_block(RECORD_FREE, pool, address, 0, NO_STACK);
    else
        record_stamped_block(block_head(RECORD_FREE, pool, NO_STACK), address, 0);
    cost_end(COST_ALWAYS, began_ns);
}

void record_out_of_memory(struct pool_id pool, uint64_t bytes, uint32_t stack)
{
    record_stamped_block(block_head(RECORD_OUT_OF_MEMORY, pool, stack), 0, bytes);
}

void record_reserve(struct pool_id pool, uint64_t bytes)
{
    record_stamped_block(block_head(RECORD_RESERVE, pool, NO_STACK), 0, bytes);
}

void record_weights(const void *address)
{
    record_stamped_block(block_head(RECORD_WEIGHTS, HOST_POOL(POOL_TENSOR), NO_STACK),
                         (uintptr_t)address, 0);
}
