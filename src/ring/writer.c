#include "ring/writer.h"

void ring_writer_init(struct ring_writer *writer, struct ring *ring, uint32_t thread,
                      const char *thread_name)
{
    *writer = (struct ring_writer){.ring = ring,
                                   .thread = thread,
                                   .floor = PRIORITY_COUNT,
                                   .cycle_counter = ring->cycle_counter};
    STRING_COPY(writer->thread_name, thread_name);
}

/* The lowest free chunk, so that a calm job keeps touching the same few pages. */
static struct chunk *take_chunk(struct ring *ring, enum priority priority)
{
    for (unsigned word = 0; word < ring_chunk_limit(priority) / 64; word++) {
        uint64_t taken = atomic_load_explicit(&ring->taken[word], memory_order_relaxed);
        while (~taken) {
            unsigned bit = (unsigned)__builtin_ctzll(~taken);
            if (atomic_compare_exchange_weak(&ring->taken[word], &taken, taken | 1ULL << bit))
                return &ring->chunks[word * 64 + bit];
        }
    }
    return NULL;
}

static enum priority lowest_allowed(const struct ring_writer *writer)
{
    enum priority priority = PRIORITY_DETAIL;
    while (writer->chunk - writer->ring->chunks >= ring_chunk_limit(priority))
        priority++;
    return priority;
}

void ring_writer_seal(struct ring_writer *writer)
{
    if (writer->chunk)
        atomic_store_explicit(&writer->chunk->sealed, 1, memory_order_release);
    writer->chunk = NULL;
    writer->floor = PRIORITY_COUNT;
}

static bool move_to_new_chunk(struct ring_writer *writer, enum priority priority)
{
    struct chunk *chunk = take_chunk(writer->ring, priority);
    if (!chunk)
        return false;
    ring_writer_seal(writer);
    chunk->thread = writer->thread;
    chunk->ticket = atomic_fetch_add_explicit(&writer->ring->tickets, 1, memory_order_relaxed);
    memcpy(chunk->thread_name, writer->thread_name, sizeof chunk->thread_name);
    writer->chunk = chunk;
    writer->at = chunk->records;
    writer->end = chunk->records + sizeof chunk->records;
    return true;
}

static void count_loss(struct ring_writer *writer, enum priority priority)
{
    if (!writer->gap.count++)
        writer->gap.begin_ticks = ticks_now(writer->cycle_counter);
    writer->gap.head.small = MAX(writer->gap.head.small, (uint8_t)priority);
    /* The gap must be written before any other record. */
    writer->floor = PRIORITY_COUNT;
    atomic_fetch_add_explicit(&writer->ring->lost_events, 1, memory_order_relaxed);
}

struct record *ring_reserve_slowly(struct ring_writer *writer, size_t size, enum priority priority)
{
    size_t needed = size + (writer->gap.count ? sizeof writer->gap : 0);
    bool fits = writer->chunk && priority >= lowest_allowed(writer) &&
                needed <= (size_t)(writer->end - writer->at);
    if (!fits && !move_to_new_chunk(writer, priority)) {
        count_loss(writer, priority);
        return NULL;
    }
    if (writer->gap.count) {
        *(struct record_gap *)writer->at = writer->gap;
        ring_commit(writer,
                    (struct record){sizeof writer->gap, RECORD_GAP, writer->gap.head.small});
        writer->gap = (struct record_gap){0};
    }
    writer->floor = lowest_allowed(writer);
    return (struct record *)writer->at;
}

void ring_publish_facts(struct ring *ring, const struct process_facts *facts)
{
    atomic_fetch_add(&ring->facts_version, 1);
    ring->facts = *facts;
    atomic_fetch_add(&ring->facts_version, 1);
}
