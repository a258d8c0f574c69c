/* Bytes that are appended and then read again: in memory while few, else in a nameless file. */
#pragma once

#include "base/buffer.h"

/* Zeroed is empty. What cannot be written stays in memory, so nothing here fails. */
struct tape {
    int fd;
    bool has_file, cannot_write;
    int64_t written;
    struct buffer rest;
};

static inline int64_t tape_size(const struct tape *tape)
{
    return tape->written + (int64_t)tape->rest.size;
}

void tape_add(struct tape *tape, struct text bytes);
/* Whether it has a file, and all is in that. */
bool tape_flush(struct tape *tape);
/* After a forked process has added to its copy of the tape, and flushed it. */
void tape_catch_up(struct tape *tape);
/* Adds to `out`. Ends the program if the file can no longer be read. */
void tape_read(const struct tape *tape, int64_t offset, size_t size, struct buffer *out);
void tape_free(struct tape *tape);
