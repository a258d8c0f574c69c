#include "base/tape.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"

#define KEPT_IN_MEMORY (4 << 20)
#define WRITE_SIZE (256 << 10)

void tape_add(struct tape *tape, struct text bytes)
{
    buffer_add(&tape->rest, bytes.data, bytes.size);
    if (tape->rest.size >= (tape->has_file ? WRITE_SIZE : KEPT_IN_MEMORY))
        tape_flush(tape);
}

/* Passing the limit raises a signal, which not every command ignores. */
static bool is_allowed(int64_t size)
{
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    return (rlim_t)size <= limit.rlim_cur;
}

bool tape_flush(struct tape *tape)
{
    if (!tape->has_file && !tape->cannot_write) {
        tape->fd = files_open_temporary();
        tape->has_file = tape->fd >= 0;
    }
    tape->cannot_write = tape->cannot_write || !tape->has_file || !is_allowed(tape_size(tape)) ||
                         files_write_all(tape->fd, tape->rest.data, tape->rest.size) < 0;
    if (tape->cannot_write)
        return false;
    tape->written = tape_size(tape);
    tape->rest.size = 0;
    return true;
}

void tape_catch_up(struct tape *tape)
{
    off_t size = tape->has_file ? lseek(tape->fd, 0, SEEK_END) : 0;
    tape->written = MAX(size, 0);
}

void tape_read(const struct tape *tape, int64_t offset, size_t size, struct buffer *out)
{
    size_t in_file = (size_t)MIN(MAX(tape->written - offset, 0), (int64_t)size);
    if (in_file &&
        files_read_at(tape->fd, buffer_room(out, in_file), in_file, offset) != (ssize_t)in_file) {
        fprintf(stderr, "steptrace: cannot read back a temporary file in %s\n",
                files_temporary_directory());
        exit(EXIT_FAILURE);
    }
    out->size += in_file;
    if (size > in_file)
        buffer_add(out, tape->rest.data + MAX(offset - tape->written, 0), size - in_file);
}

void tape_free(struct tape *tape)
{
    if (tape->has_file)
        close(tape->fd);
    buffer_free(&tape->rest);
    *tape = (struct tape){0};
}
