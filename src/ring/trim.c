#include "ring/trim.h"

#include <sys/mman.h>
#include <unistd.h>

_Static_assert(RING_CHUNKS / 64 <= 32, "a bit for each word of `taken`");

/* The chunks are taken meanwhile, as a thread would take them. Zeroed, they are free ones. */
static bool release(struct ring *ring, size_t word)
{
    uint64_t none = 0;
    if (!atomic_compare_exchange_strong(&ring->taken[word], &none, UINT64_MAX))
        return false;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t at = (size_t)((char *)&ring->chunks[word * 64] - (char *)ring);
    size_t begin = (at + page - 1) / page * page;
    size_t end = (at + 64 * sizeof(struct chunk)) / page * page;
    if (begin < end)
        madvise((char *)ring + begin, end - begin, MADV_REMOVE);
    atomic_store(&ring->taken[word], 0);
    return true;
}

void ring_trim(struct ring_trim *trim, struct ring *ring, int64_t now_ns)
{
    /* The first chunks stay, so that a calm job never faults. */
    for (unsigned word = 1; word < RING_CHUNKS / 64; word++)
        if (atomic_load_explicit(&ring->taken[word], memory_order_relaxed))
            trim->in_use |= 1U << word;
    if (now_ns < trim->due_ns)
        return;
    for (unsigned word = 1; word < RING_CHUNKS / 64; word++)
        if (trim->touched & ~trim->in_use & 1U << word && release(ring, word))
            trim->touched &= ~(1U << word);
    trim->touched |= trim->in_use;
    trim->in_use = 0;
    trim->due_ns = now_ns + TRIM_INTERVAL_NS;
}
