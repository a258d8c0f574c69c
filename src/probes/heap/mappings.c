#include "probes/heap/mappings.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recorder/blocks.h"

#define MAX_MAPPINGS 65536

struct mapping {
    uintptr_t begin, end;
    uint32_t stack;
};

/* Zeroed is empty and unlocked, and every kind of fork zeroes it. */
static struct {
    pthread_mutex_t lock;
    size_t count;
    /* Highest first, as the kernel hands out addresses downwards. */
    struct mapping items[MAX_MAPPINGS];
} * table;
static uintptr_t page_size;

static void forget_parent(void)
{
    table->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    table->count = 0;
}

bool mappings_start(void)
{
    page_size = (uintptr_t)getpagesize();
    table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return table != MAP_FAILED && (madvise(table, sizeof *table, MADV_WIPEONFORK) == 0 ||
                                   pthread_atfork(NULL, NULL, forget_parent) == 0);
}

static size_t first_below(uintptr_t address)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->items[middle].begin < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool insert(struct mapping mapping)
{
    if (table->count == MAX_MAPPINGS)
        return false;
    size_t at = first_below(mapping.begin);
    memmove(&table->items[at + 1], &table->items[at], (table->count++ - at) * sizeof mapping);
    table->items[at] = mapping;
    record_allocation(HOST_POOL(POOL_HEAP), mapping.begin, mapping.end - mapping.begin,
                      mapping.stack);
    return true;
}

static size_t cut_out(uintptr_t begin, uintptr_t end)
{
    size_t removed = 0;
    for (size_t at; (at = first_below(end)) < table->count && table->items[at].end > begin;) {
        struct mapping old = table->items[at];
        memmove(&table->items[at], &table->items[at + 1], (--table->count - at) * sizeof old);
        record_free(HOST_POOL(POOL_HEAP), old.begin);
        removed += MIN(old.end, end) - MAX(old.begin, begin);
        if (old.begin < begin)
            insert((struct mapping){old.begin, begin, old.stack});
        if (old.end > end)
            insert((struct mapping){end, old.end, old.stack});
    }
    return removed;
}

static uintptr_t end_of(uintptr_t begin, size_t size)
{
    return (begin + size + page_size - 1) & ~(page_size - 1);
}

bool mappings_add(const void *address, size_t size, uint32_t stack)
{
    uintptr_t begin = (uintptr_t)address, end = end_of(begin, size);
    pthread_mutex_lock(&table->lock);
    cut_out(begin, end); /* what a bare system call unmapped */
    bool added = insert((struct mapping){begin, end, stack});
    pthread_mutex_unlock(&table->lock);
    return added;
}

size_t mappings_remove(const void *address, size_t size)
{
    uintptr_t begin = (uintptr_t)address, end = end_of(begin, size);
    /* The kernel will refuse these. */
    if (begin % page_size || end <= begin)
        return 0;
    pthread_mutex_lock(&table->lock);
    size_t removed = cut_out(begin, end);
    pthread_mutex_unlock(&table->lock);
    return removed;
}
