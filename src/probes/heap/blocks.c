#include "probes/heap/blocks.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define BUCKET_BITS 16
#define BUCKETS (1U << BUCKET_BITS)
#define WAYS 16

static struct {
    _Atomic uint16_t taken[BUCKETS]; /* a bit for each way */
    /* Way by way, so that a table with few blocks touches few pages. */
    const void *_Atomic slots[WAYS][BUCKETS];
} * table;

bool blocks_start(void)
{
    table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return false;
    /* A fork's blocks were recorded as its parent's. */
    madvise(table, sizeof *table, MADV_WIPEONFORK);
    return true;
}

static size_t bucket_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15ULL >> (64 - BUCKET_BITS);
}

bool blocks_add(const void *block)
{
    size_t bucket = bucket_of(block);
    for (unsigned way = 0; way < WAYS; way++) {
        if (!(atomic_fetch_or(&table->taken[bucket], 1U << way) & 1U << way)) {
            table->slots[way][bucket] = block;
            return true;
        }
    }
    return false;
}

bool blocks_remove(const void *block)
{
    size_t bucket = bucket_of(block);
    unsigned ways = atomic_load_explicit(&table->taken[bucket], memory_order_relaxed);
    for (; ways; ways &= ways - 1) {
        int way = __builtin_ctz(ways);
        if (atomic_load_explicit(&table->slots[way][bucket], memory_order_relaxed) == block) {
            table->slots[way][bucket] = NULL;
            atomic_fetch_and(&table->taken[bucket], ~(1U << way));
            return true;
        }
    }
    return false;
}
