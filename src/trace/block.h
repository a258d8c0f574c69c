/* A trace file is a row of checksummed, compressed blocks. docs/format.md describes it. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

#define TRACE_VERSION 1
#define TRACE_SUFFIX ".stt"
#define BLOCK_MAX_SIZE (64U << 20)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are written as they lie");

enum block_kind {
    BLOCK_PROCESS,
    BLOCK_EVENTS,
    BLOCK_DEFINITIONS,
    BLOCK_AGE,
    BLOCK_SUMMARY_HEAD, /* these two only in a node's summary file */
    BLOCK_SUMMARY,
};

/* The headers are the index: a reader hops along them by step and time. */
struct block_header {
    char magic[4];
    uint16_t version, kind;
    uint32_t stored_size, size;
    uint32_t numbering, event_count;
    int64_t first_step, last_step;
    int64_t first_ns, last_ns;
    uint64_t checksum;
};

/* Completes the header and replaces `out` with the block as it is stored. */
void block_pack(struct block_header *header, struct text payload, struct buffer *out);

struct block_file {
    int fd;
    off_t size, next, payload_at;
    off_t damaged_bytes; /* passed over so far */
    off_t read_in_vain;
    bool cut_short;
    unsigned newer_version; /* of a block that this release cannot read */
    struct buffer window;   /* the bytes from `window_at`, read ahead as most blocks are small */
    off_t window_at;
};

int block_file_open(struct block_file *file, const char *path, struct error *err);
/* Moves to the next sound header, past any damage. False at the end. */
bool block_file_next(struct block_file *file, struct block_header *header);
/* Whether a block of this kind follows the current one. */
bool block_file_has_more(struct block_file *file, enum block_kind kind);
/* Goes on to a header among the last bytes. False, and it stays, if there is none. */
bool block_file_go_near_end(struct block_file *file);
/* Replaces `payload` with that of the current block. False if it is damaged. */
bool block_file_read(struct block_file *file, const struct block_header *header,
                     struct buffer *payload);
void block_file_close(struct block_file *file);

/* Files are named STEM.SEGMENT.stt. A path's stem includes its directory. */
bool trace_is_file_name(const char *path);
struct text trace_stem_of(const char *path);
int64_t trace_segment_of(const char *path);
