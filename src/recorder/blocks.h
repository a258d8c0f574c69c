/* Records what happens to blocks of memory. Outside detailed steps only their order matters. */
#pragma once

#include "recorder/pen.h"
#include "ring/device_record.h"

#define HOST_POOL(kind) ((struct pool_id){{DEVICE_CPU}, kind})

/* Call after the real allocation and before the real free, since addresses are reused. */
void record_allocation(struct pool_id pool, uint64_t address, uint64_t bytes, uint32_t stack);
/* The collector ignores a block that was not recorded. The device may be ANY_DEVICE. */
void record_free(struct pool_id pool, uint64_t address);
void record_out_of_memory(struct pool_id pool, uint64_t bytes, uint32_t stack);
/* What a device's pool holds, used or not. */
void record_reserve(struct pool_id pool, uint64_t bytes);
/* The tensor block at this address holds parameters. */
void record_weights(const void *address);

/* Whether blocks are wanted, but not with their times. */
bool blocks_need_only_order(const struct ring *ring);
void record_stamped_block(struct record head, uint64_t address, uint64_t bytes);
/* In place of pen_close(), if that is so. */
void block_close_and_go_solo(struct record head);

static inline struct record block_head(enum record_type type, struct pool_id pool, uint32_t stack)
{
    size_t size =
        type == RECORD_FREE ? offsetof(struct record_block, bytes) : sizeof(struct record_block);
    return (struct record){(uint16_t)size, (uint8_t)type, (uint8_t)pool.kind,
                           stack | device_pack(pool.device) << BLOCK_STACK_BITS};
}

static inline void block_fill(struct record_block *record, struct record head, uint64_t address,
                              uint64_t bytes)
{
    record->address = address;
    if (head.size == sizeof *record)
        record->bytes = bytes;
}

static inline void block_close_unstamped(struct record head)
{
    ring_append_unstamped(&pen.writer, head);
    pen_put_down();
}

/*
 * For an allocation or a free, once pen_is_solo(). That also says that blocks are wanted: nothing
 * is paused or switched off, and no order waits.
 */
static inline __attribute__((always_inline)) void record_solo_block(enum record_type type,
                                                                    struct pool_id pool,
                                                                    uint64_t address,
                                                                    uint64_t bytes, uint32_t stack)
{
    struct record head = block_head(type, pool, stack);
    if (!pen_take())
        return;
    if (UNLIKELY(!ring_has_room(&pen.writer, head.size, PRIORITY_NORMAL))) {
        pen_put_down();
        return record_stamped_block(head, address, bytes);
    }
    block_fill((struct record_block *)pen.writer.at, head, address, bytes);
    block_close_unstamped(head);
}
