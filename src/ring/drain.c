#include "ring/drain.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/old_systems.h"
#include "ring/solo.h"

/* Minutes on any clock. A stamp this far ahead was never read from one. */
#define IMPLAUSIBLE_LEAD (1ULL << 40)
#define GIVEN_UP UINT32_MAX

int ring_create(struct ring **ring, bool cycle_counter, struct error *err)
{
    int fd = memory_file_create("steptrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *ring = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, sizeof **ring) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        *ring = mmap(NULL, sizeof **ring, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (*ring == MAP_FAILED) {
        *ring = NULL;
        error_from_errno(err, "cannot create %zu MB of shared memory", sizeof **ring >> 20);
        if (fd >= 0)
            close(fd);
        return -1;
    }
    (*ring)->cycle_counter = cycle_counter;
    return fd;
}

void ring_destroy(struct ring *ring)
{
    if (ring)
        munmap(ring, sizeof *ring);
}

static bool comes_before(const void *context, const struct drain_head *a,
                         const struct drain_head *b)
{
    (void)context;
    return a->next.ticks != b->next.ticks ? a->next.ticks < b->next.ticks : a->ticket < b->ticket;
}

DEFINE_HEAP(heap, struct drain_head, comes_before)

/* Whether the chunk has another record for this pass, which is then in `head`. */
static inline bool peek(struct ring_drain *drain, struct drain_head *head)
{
    uint32_t read = drain->read[head->chunk];
    if (read >= head->used)
        return false;
    const struct chunk *chunk = &drain->ring->chunks[head->chunk];
    struct record *next = &head->next;
    if (head->used <= sizeof chunk->records && head->used - read >= sizeof *next) {
        memcpy(next, chunk->records + read, sizeof *next);
        bool due = next->ticks <= drain->watermark;
        if (next->size >= sizeof *next && next->size % 8 == 0 && next->size <= head->used - read &&
            (due || next->ticks - drain->watermark < IMPLAUSIBLE_LEAD))
            return due;
    }
    drain->read[head->chunk] = GIVEN_UP;
    drain->corrupt_chunks++;
    return false;
}

#define FOR_EACH_TAKEN_CHUNK(ring, index)                                           \
    for (uint32_t word = 0, index; word < RING_CHUNKS / 64; word++)                 \
        for (uint64_t bits = atomic_load(&(ring)->taken[word]);                     \
             bits && ((index) = word * 64 + (uint32_t)__builtin_ctzll(bits), true); \
             bits &= bits - 1)

/* As its thread did, so that our memory does not grow later either. The value is not used. */
__attribute__((no_sanitize("thread"))) static void touch_last_page(const struct chunk *chunk)
{
    (void)((const volatile uint8_t *)chunk->records)[sizeof chunk->records - 1];
}

void ring_drain_start(struct ring_drain *drain, uint64_t watermark)
{
    solo_end(drain->ring);
    drain->watermark = watermark;
    drain->heap_size = 0;
    drain->named_chunk = NULL;
    FOR_EACH_TAKEN_CHUNK(drain->ring, index)
    {
        struct chunk *chunk = &drain->ring->chunks[index];
        struct drain_head head = {.chunk = index,
                                  .used = atomic_load_explicit(&chunk->used, memory_order_acquire)};
        if (peek(drain, &head)) {
            if (!drain->read[index])
                touch_last_page(chunk);
            head.ticket = chunk->ticket;
            drain->heap[drain->heap_size++] = head;
        }
    }
    heap_build(NULL, drain->heap, drain->heap_size);
}

static void take_author(struct ring_drain *drain, struct drained *record)
{
    struct record_author author;
    if (record->head.size < sizeof record->head + sizeof author)
        return;
    record->head.size -= sizeof author;
    memcpy(&author, record->data + record->head.size, sizeof author);
    memcpy(drain->thread_name, author.thread_name, sizeof drain->thread_name);
    drain->named_chunk = NULL;
    record->thread = author.thread;
    record->thread_name.size = strnlen(drain->thread_name, sizeof drain->thread_name);
}

/* As it nearly always does, since a thread fills one chunk after another. */
static bool stays_first(const struct ring_drain *drain)
{
    const struct drain_head *heap = drain->heap;
    return (drain->heap_size < 2 || heap->next.ticks < heap[1].next.ticks) &&
           (drain->heap_size < 3 || heap->next.ticks < heap[2].next.ticks);
}

bool ring_drain_next(struct ring_drain *drain, struct drained *record)
{
    if (!drain->heap_size)
        return false;
    struct drain_head *head = &drain->heap[0];
    const struct chunk *chunk = &drain->ring->chunks[head->chunk];
    if (UNLIKELY(chunk != drain->named_chunk)) {
        memcpy(drain->thread_name, chunk->thread_name, sizeof drain->thread_name);
        drain->thread_name_size = strnlen(drain->thread_name, sizeof drain->thread_name);
        drain->named_chunk = chunk;
    }
    *record = (struct drained){
        head->next,
        chunk->records + drain->read[head->chunk],
        chunk->thread,
        {drain->thread_name, drain->thread_name_size},
    };
    if (record->thread == SHARED_CHUNK)
        take_author(drain, record);
    drain->read[head->chunk] += head->next.size;
    if (!peek(drain, head))
        *head = drain->heap[--drain->heap_size];
    else if (stays_first(drain))
        return true;
    heap_settle(NULL, drain->heap, drain->heap_size);
    return true;
}

void ring_drain_finish(struct ring_drain *drain)
{
    ring_trim(&drain->trim, drain->ring, clock_ns(CLOCK_MONOTONIC));
    FOR_EACH_TAKEN_CHUNK(drain->ring, index)
    {
        struct chunk *chunk = &drain->ring->chunks[index];
        if (!atomic_load_explicit(&chunk->sealed, memory_order_acquire) ||
            drain->read[index] < atomic_load_explicit(&chunk->used, memory_order_relaxed))
            continue;
        drain->read[index] = 0;
        atomic_store_explicit(&chunk->used, 0, memory_order_relaxed);
        atomic_store_explicit(&chunk->sealed, 0, memory_order_relaxed);
        atomic_fetch_and(&drain->ring->taken[word], ~(1ULL << index % 64));
    }
}

bool ring_drain_facts(struct ring_drain *drain, struct process_facts *facts)
{
    uint32_t version = atomic_load(&drain->ring->facts_version);
    if (version == drain->facts_version || version % 2)
        return false;
    struct process_facts copy;
    facts_copy(&copy, &drain->ring->facts);
    /* A read-modify-write, so that the copy cannot be moved past it. */
    if (atomic_fetch_add(&drain->ring->facts_version, 0) != version)
        return false;
    drain->facts_version = version;
    *facts = copy;
    process_facts_repair(facts);
    return true;
}
