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

/*
 * Flips the first bit that is `from`, and gives its chunk. The lowest, so that a calm job keeps
 * touching the same few pages.
 */
static struct chunk *claim(struct ring *ring, _Atomic uint64_t *bits, bool from, unsigned limit)
{
    for (unsigned word = 0; word < limit / 64; word++) {
        uint64_t seen = atomic_load_explicit(&bits[word], memory_order_relaxed);
        for (uint64_t open; (open = from ? seen : ~seen);) {
            unsigned bit = (unsigned)__builtin_ctzll(open);
            if (atomic_compare_exchange_weak(&bits[word], &seen, seen ^ 1ULL << bit))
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

static void seal(struct chunk *chunk)
{
    atomic_store_explicit(&chunk->sealed, 1, memory_order_release);
}

void ring_writer_seal(struct ring_writer *writer)
{
    if (writer->chunk) {
        seal(writer->chunk);
        atomic_fetch_sub_explicit(&writer->ring->owners, !writer->is_guest, memory_order_relaxed);
    }
    writer->chunk = NULL;
    writer->is_guest = false;
    writer->floor = PRIORITY_COUNT;
}

static void enter(struct ring_writer *writer, struct chunk *chunk, size_t used)
{
    writer->chunk = chunk;
    writer->at = chunk->records + used;
    writer->end = chunk->records + sizeof chunk->records;
}

static bool move_to_new_chunk(struct ring_writer *writer, unsigned limit, uint32_t thread)
{
    struct chunk *chunk = claim(writer->ring, writer->ring->taken, false, limit);
    if (!chunk)
        return false;
    if (writer->chunk)
        seal(writer->chunk);
    chunk->thread = thread;
    chunk->ticket = atomic_fetch_add_explicit(&writer->ring->tickets, 1, memory_order_relaxed);
    memcpy(chunk->thread_name, writer->thread_name, sizeof chunk->thread_name);
    enter(writer, chunk, 0);
    return true;
}

/* Not while chunks are scarce: a thread that idles or ends at once would waste a whole one. */
static bool become_owner(struct ring_writer *writer)
{
    if (atomic_load_explicit(&writer->ring->owners, memory_order_relaxed) >= RING_MAX_OWNERS ||
        !move_to_new_chunk(writer, RING_MAX_OWNERS, writer->thread))
        return false;
    atomic_fetch_add_explicit(&writer->ring->owners, 1, memory_order_relaxed);
    /* Its last page too, or memory would still grow long after many quiet threads had started. */
    writer->end[-1] = 0;
    return true;
}

static bool borrow_chunk(struct ring_writer *writer, size_t needed, unsigned limit)
{
    struct ring *ring = writer->ring;
    for (struct chunk *chunk; (chunk = claim(ring, ring->on_offer, true, limit)); seal(chunk)) {
        size_t used = atomic_load_explicit(&chunk->used, memory_order_relaxed);
        if (used + needed + 2 * sizeof(struct record_author) <= sizeof chunk->records) {
            enter(writer, chunk, used);
            return true;
        }
    }
    return move_to_new_chunk(writer, limit, SHARED_CHUNK);
}

static bool find_room(struct ring_writer *writer, size_t needed, enum priority priority)
{
    unsigned limit = ring_chunk_limit(priority);
    if (!writer->chunk)
        return become_owner(writer) || (writer->is_guest = borrow_chunk(writer, needed, limit));
    return (priority >= lowest_allowed(writer) && needed <= (size_t)(writer->end - writer->at)) ||
           move_to_new_chunk(writer, limit, writer->thread);
}

static void append_signed(struct ring_writer *writer, struct record head)
{
    struct record_author author = {writer->thread};
    memcpy(author.thread_name, writer->thread_name, sizeof author.thread_name);
    memcpy(writer->at + head.size, &author, sizeof author);
    head.size += sizeof author;
    /* Its last record may be in any chunk, so only the time can order the two. */
    writer->last_ticks++;
    ring_append(writer, head);
}

void ring_commit_as_guest(struct ring_writer *writer, struct record head)
{
    append_signed(writer, head);
    size_t index = (size_t)(writer->chunk - writer->ring->chunks);
    atomic_fetch_or(&writer->ring->on_offer[index / 64], 1ULL << index % 64);
    writer->chunk = NULL;
    writer->is_guest = false;
}

void ring_commit_and_go_solo(struct ring_writer *writer, struct record head)
{
    if (writer->is_guest)
        return ring_commit_as_guest(writer, head);
    atomic_store(&writer->ring->control.soloist, (uintptr_t)writer);
    /* Whoever missed that store has an earlier stamp than the next, even on a coarse counter. */
    ticks_fence();
    ring_append(writer, head);
    writer->last_ticks++;
}

void ring_count_losses(struct ring_writer *writer, enum priority priority, uint64_t count)
{
    if (!writer->gap.count)
        writer->gap.begin_ticks = ticks_now(writer->cycle_counter);
    writer->gap.count += count;
    writer->gap.head.small = MAX(writer->gap.head.small, (uint8_t)priority);
    /* The gap must be written before any other record. */
    writer->floor = PRIORITY_COUNT;
    atomic_fetch_add_explicit(&writer->ring->lost_events, count, memory_order_relaxed);
}

struct record *ring_reserve_slowly(struct ring_writer *writer, size_t size, enum priority priority)
{
    if (!find_room(writer, size + (writer->gap.count ? sizeof writer->gap : 0), priority)) {
        ring_count_losses(writer, priority, 1);
        return NULL;
    }
    if (writer->gap.count) {
        *(struct record_gap *)writer->at = writer->gap;
        struct record head = {sizeof writer->gap, RECORD_GAP, writer->gap.head.small};
        (writer->is_guest ? append_signed : ring_append)(writer, head);
        writer->gap = (struct record_gap){0};
    }
    writer->floor = writer->is_guest ? PRIORITY_COUNT : lowest_allowed(writer);
    return (struct record *)writer->at;
}

void ring_publish_facts(struct ring *ring, const struct process_facts *facts)
{
    atomic_fetch_add(&ring->facts_version, 1);
    facts_copy(&ring->facts, facts);
    atomic_fetch_add(&ring->facts_version, 1);
}
