/*
 * Sorts more records than memory holds: sorted batches go into a nameless temporary file, and
 * readers merge them. Each record belongs to a lane, and lanes are read apart. Zeroed is empty.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Records come out by key, then by tie, then in the order in which they were added. */
struct spool_record {
    uint64_t key, tie;
    struct text bytes;
};

struct spool {
    struct buffer batch, out;
    struct spool_entry *entries;
    size_t entry_count, entry_capacity;
    struct spool_lane *lanes;
    size_t lane_capacity;
    int fd, failure; /* an errno */
    bool is_open;
    int64_t size;
};

void spool_add(struct spool *spool, uint32_t lane, struct spool_record record);
/* Readers see only what was added before this. It fails if any write so far has. */
int spool_flush(struct spool *spool, struct error *err);
void spool_free(struct spool *spool);

struct spool_reader *spool_read(struct spool *spool, uint32_t lane);
/* The bytes last until the next call. A failed read ends the lane, and sets `failure`. */
bool spool_next(struct spool_reader *reader, struct spool_record *record);
void spool_reader_close(struct spool_reader *reader);
