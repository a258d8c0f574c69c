#include "probes/cuda/buffers.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/macros.h"
#include "recorder/poller.h"

/* Small, since one unfinished kernel holds back all that shares its buffer. */
#define BUFFER_SIZE ((size_t)64 << 10)
#define BUFFER_COUNT 512
#define RETURNS_PER_WAKE 16

enum buffer_state { BUFFER_FREE, BUFFER_LENT, BUFFER_FULL, BUFFER_WRITTEN_OFF };

static uint8_t *memory;
static _Atomic uint64_t returns;
static struct buffer_use {
    _Atomic uint32_t state;
    uint32_t used;
    uint64_t order;
} uses[BUFFER_COUNT];

static bool change(struct buffer_use *use, uint32_t from, enum buffer_state to)
{
    return use->state == from && atomic_compare_exchange_strong(&use->state, &from, to);
}

bool buffers_create(void)
{
    if (memory)
        return true;
    void *mapped = mmap(NULL, BUFFER_COUNT * BUFFER_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    memory = mapped == MAP_FAILED ? NULL : mapped;
    return memory != NULL;
}

/* The lowest, so that a calm job touches few pages. Without one, CUPTI drops and counts. */
void buffers_lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
    size_t index = 0;
    while (index < BUFFER_COUNT && !change(&uses[index], BUFFER_FREE, BUFFER_LENT))
        index++;
    *buffer = index < BUFFER_COUNT ? memory + index * BUFFER_SIZE : NULL;
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

void buffers_take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)stream, (void)size;
    /* It may be one that an earlier client lent. */
    size_t index = ((uintptr_t)buffer - (uintptr_t)memory) / BUFFER_SIZE;
    if (index >= BUFFER_COUNT)
        return;
    uint64_t order = ++returns;
    uses[index].used = (uint32_t)MIN(used, BUFFER_SIZE);
    uses[index].order = order;
    if (!change(&uses[index], BUFFER_LENT, BUFFER_FULL))
        change(&uses[index], BUFFER_WRITTEN_OFF, BUFFER_FREE);
    if (order % RETURNS_PER_WAKE == 0)
        poller_wake();
}

static int compare_orders(const void *left, const void *right)
{
    const struct buffer_use *const *a = left, *const *b = right;
    return ((*a)->order > (*b)->order) - ((*a)->order < (*b)->order);
}

void buffers_read(void (*read)(uint8_t *buffer, size_t used))
{
    struct buffer_use *full[BUFFER_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        if (uses[i].state == BUFFER_FULL)
            full[count++] = &uses[i];
    qsort(full, count, sizeof *full, compare_orders);
    for (size_t i = 0; i < count; i++) {
        read(memory + (size_t)(full[i] - uses) * BUFFER_SIZE, full[i]->used);
        full[i]->state = BUFFER_FREE;
    }
}

bool buffers_are_out(void)
{
    bool any = false;
    for (size_t i = 0; i < BUFFER_COUNT; i++) {
        uint32_t state = uses[i].state;
        any |= state == BUFFER_LENT || state == BUFFER_FULL;
    }
    return any;
}

void buffers_write_off(void)
{
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        if (!change(&uses[i], BUFFER_LENT, BUFFER_WRITTEN_OFF))
            change(&uses[i], BUFFER_FULL, BUFFER_FREE);
}
