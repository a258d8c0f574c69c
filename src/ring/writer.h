/* One thread's side of the ring. It never blocks, allocates or enters the kernel. */
#pragma once

#include "ring/layout.h"
#include "ring/solo.h"
#include "ring/ticks.h"

struct ring_writer {
    uint8_t *at, *end;
    enum priority floor; /* lower priorities must go through ring_reserve_slowly() */
    bool cycle_counter;
    bool is_guest; /* `chunk` is a shared one, borrowed for one record */
    struct chunk *chunk;
    uint64_t last_ticks;
    struct ring *ring;
    uint32_t thread;
    char thread_name[THREAD_NAME_SIZE];
    struct record_gap gap; /* not yet written */
};

void ring_writer_init(struct ring_writer *writer, struct ring *ring, uint32_t thread,
                      const char *thread_name);
struct record *ring_reserve_slowly(struct ring_writer *writer, size_t size, enum priority priority);
/* The gap is written before the next record. */
void ring_count_losses(struct ring_writer *writer, enum priority priority, uint64_t count);
void ring_commit_as_guest(struct ring_writer *writer, struct record head);
/* Commits like ring_commit(), and makes this thread the soloist if it has a chunk of its own. */
void ring_commit_and_go_solo(struct ring_writer *writer, struct record head);
/* Hands back the current chunk. The writer stays usable. */
void ring_writer_seal(struct ring_writer *writer);
/* One caller at a time. */
void ring_publish_facts(struct ring *ring, const struct process_facts *facts);

static inline size_t record_padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static inline bool ring_has_room(const struct ring_writer *writer, size_t size,
                                 enum priority priority)
{
    return LIKELY(priority >= writer->floor) && LIKELY(size <= (size_t)(writer->end - writer->at));
}

/* Room for a record of a padded size, or NULL once the loss is counted. */
static inline struct record *ring_reserve(struct ring_writer *writer, size_t size,
                                          enum priority priority)
{
    if (LIKELY(ring_has_room(writer, size, priority)))
        return (struct record *)writer->at;
    return ring_reserve_slowly(writer, size, priority);
}

/* Shows the reserved record with the stamp of the one before it. Otherwise only for a soloist. */
static inline void ring_append_unstamped(struct ring_writer *writer, struct record head)
{
    uint8_t *at = writer->at;
    struct chunk *chunk = writer->chunk;
    head.ticks = writer->last_ticks;
    writer->at = at + head.size;
    *(struct record *)at = head;
    atomic_store_explicit(&chunk->used, (uint32_t)(at + head.size - chunk->records),
                          memory_order_release);
}

static inline void ring_append(struct ring_writer *writer, struct record head)
{
    /* Counters of different cores may differ a little, and a thread's records must not. */
    uint64_t now = ticks_now(writer->cycle_counter);
    writer->last_ticks = MAX(now, writer->last_ticks);
    solo_interrupt(writer->ring, writer);
    ring_append_unstamped(writer, head);
}

/* Stamps the reserved record and shows it to the collector. */
static inline void ring_commit(struct ring_writer *writer, struct record head)
{
    if (UNLIKELY(writer->is_guest))
        ring_commit_as_guest(writer, head);
    else
        ring_append(writer, head);
}
