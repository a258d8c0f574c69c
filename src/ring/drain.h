/* The collector's side of the ring. The job can scribble on it, so nothing in it is trusted. */
#pragma once

#include "ring/trim.h"

struct drained {
    struct record head;  /* a private copy, whose size lies inside the chunk */
    const uint8_t *data; /* the whole record, still in shared memory */
    uint32_t thread;
    struct text thread_name;
};

struct ring_drain {
    struct ring *ring;
    uint32_t facts_version;
    uint64_t corrupt_chunks;
    uint32_t read[RING_CHUNKS];
    struct drain_head {
        struct record next;
        uint64_t ticket;
        uint32_t chunk, used;
    } heap[RING_CHUNKS];
    size_t heap_size;
    uint64_t watermark;
    char thread_name[THREAD_NAME_SIZE];
    size_t thread_name_size;
    const struct chunk *named_chunk; /* whose name that is, in this pass */
    struct ring_trim trim;
};

/* Sealed memory for a ring, which the job can map and cannot resize. Gives its descriptor. */
int ring_create(struct ring **ring, bool cycle_counter, struct error *err);
void ring_destroy(struct ring *ring);

/*
 * Starts a pass over the records stamped up to `watermark`, a clock reading taken before this
 * call. Whatever caused such a record was committed before the reading, so causes come before
 * their effects across threads, and no thread has to report that it is idle.
 */
void ring_drain_start(struct ring_drain *drain, uint64_t watermark);
/* The pass's records, merged by time. Each is valid until the next ring_drain_start(). */
bool ring_drain_next(struct ring_drain *drain, struct drained *record);
/* Frees the sealed chunks that have been read. */
void ring_drain_finish(struct ring_drain *drain);
/* Whether the job has published newer facts, which are then copied. */
bool ring_drain_facts(struct ring_drain *drain, struct process_facts *facts);
