#include "trace/block.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/files.h"

#define MAGIC "\x89STT"
#define MAGIC_SIZE 4
#define COMPRESSION_LEVEL 1
/* Without Huffman tables, which save a small block about 2% and take most of its reading time. */
#define SMALL_BLOCK_LEVEL (-1)
#define SMALL_BLOCK 4096
#define READ_AHEAD (16 << 10)

_Static_assert(sizeof(struct block_header) == 64, "the header has no padding");

static uint64_t checksum_of(const struct block_header *header)
{
    return text_stable_hash(
        (struct text){(const char *)header, offsetof(struct block_header, checksum)});
}

void block_pack(struct block_header *header, struct text payload, struct buffer *out)
{
    static _Thread_local ZSTD_CCtx *compressor;
    if (!compressor) {
        compressor = must_exist(ZSTD_createCCtx());
        ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    }
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel,
                           payload.size < SMALL_BLOCK ? SMALL_BLOCK_LEVEL : COMPRESSION_LEVEL);
    size_t bound = ZSTD_compressBound(payload.size);
    out->size = 0;
    uint8_t *room = buffer_room(out, sizeof *header + bound);
    size_t stored =
        ZSTD_compress2(compressor, room + sizeof *header, bound, payload.data, payload.size);
    /* With room for the bound, only memory can run out. */
    must_exist(ZSTD_isError(stored) ? NULL : room);

    memcpy(header->magic, MAGIC, sizeof header->magic);
    header->version = TRACE_VERSION;
    header->stored_size = (uint32_t)stored;
    header->size = (uint32_t)payload.size;
    header->checksum = checksum_of(header);
    memcpy(room, header, sizeof *header);
    out->size = sizeof *header + stored;
}

int block_file_open(struct block_file *file, const char *path, struct error *err)
{
    *file = (struct block_file){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0) {
        error_from_errno(err, "cannot read %s", path);
        block_file_close(file);
        return -1;
    }
    file->size = status.st_size;
    return 0;
}

/* NULL if the file lacks some of them. Valid until the next call. */
static const uint8_t *bytes_at(struct block_file *file, off_t at, size_t size)
{
    struct buffer *window = &file->window;
    if (!window->size || at < file->window_at ||
        at + (off_t)size > file->window_at + (off_t)window->size) {
        size_t wanted = MAX(size + sizeof(struct block_header), READ_AHEAD);
        wanted = (size_t)MAX(MIN((off_t)wanted, file->size - at), 0);
        window->size = 0;
        ssize_t got = files_read_at(file->fd, buffer_room(window, wanted), wanted, at);
        window->size = (size_t)MAX(got, 0);
        file->window_at = at;
        if (window->size < size)
            return NULL;
    }
    return window->data + (at - file->window_at);
}

static bool is_sound(const struct block_header *header)
{
    return memcmp(header->magic, MAGIC, MAGIC_SIZE) == 0 &&
           header->checksum == checksum_of(header) && header->size <= BLOCK_MAX_SIZE &&
           header->stored_size <= 2 * BLOCK_MAX_SIZE;
}

static void skip_to_next_magic(struct block_file *file)
{
    char window[4096];
    off_t at = file->next + 1;
    for (;;) {
        ssize_t size = files_read_at(file->fd, window, sizeof window, at);
        if (size < MAGIC_SIZE) {
            at = file->size;
            break;
        }
        const char *found = memmem(window, (size_t)size, MAGIC, MAGIC_SIZE);
        at += found ? found - window : size - (MAGIC_SIZE - 1);
        if (found)
            break;
    }
    file->damaged_bytes += at - file->next;
    file->next = at;
}

bool block_file_next(struct block_file *file, struct block_header *header)
{
    while (file->next < file->size) {
        const uint8_t *bytes = bytes_at(file, file->next, sizeof *header);
        if (!bytes) {
            file->cut_short = true;
            return false;
        }
        memcpy(header, bytes, sizeof *header);
        if (!is_sound(header)) {
            skip_to_next_magic(file);
            continue;
        }
        file->payload_at = file->next + (off_t)sizeof *header;
        file->next = file->payload_at + header->stored_size;
        if (file->next > file->size)
            file->cut_short = true;
        else if (header->version > TRACE_VERSION)
            file->newer_version = header->version;
        else
            return true;
    }
    return false;
}

bool block_file_has_more(struct block_file *file, enum block_kind kind)
{
    struct block_header header;
    for (off_t at = file->next; at < file->size; at += (off_t)sizeof header + header.stored_size) {
        const uint8_t *bytes = bytes_at(file, at, sizeof header);
        if (!bytes || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
            return false;
        memcpy(&header, bytes, sizeof header);
        if (header.kind == kind)
            return at + (off_t)sizeof header + header.stored_size <= file->size;
    }
    return false;
}

bool block_file_go_near_end(struct block_file *file)
{
    off_t begin = file->size - READ_AHEAD;
    const uint8_t *bytes = begin > file->next ? bytes_at(file, begin, READ_AHEAD) : NULL;
    struct block_header header;
    for (size_t at = 0; bytes && at + sizeof header <= READ_AHEAD; at++) {
        if (bytes[at] == (uint8_t)*MAGIC && is_sound(memcpy(&header, bytes + at, sizeof header))) {
            file->next = begin + (off_t)at;
            return true;
        }
    }
    return false;
}

bool block_file_read(struct block_file *file, const struct block_header *header,
                     struct buffer *payload)
{
    static _Thread_local ZSTD_DCtx *decompressor;
    if (!decompressor)
        decompressor = must_exist(ZSTD_createDCtx());
    const uint8_t *stored = bytes_at(file, file->payload_at, header->stored_size);
    payload->size = 0;
    if (stored && ZSTD_getFrameContentSize(stored, header->stored_size) == header->size &&
        ZSTD_decompressDCtx(decompressor, buffer_room(payload, header->size), header->size, stored,
                            header->stored_size) == header->size) {
        payload->size = header->size;
        return true;
    }
    /* Blocks that all claim the rest of the file must not have it read once for each. */
    file->read_in_vain += header->stored_size;
    if (file->read_in_vain / 4 > file->size)
        return false;
    /* Bytes may be missing and not only wrong, so the next block can start inside this one. */
    file->next = file->payload_at - (off_t)sizeof *header;
    skip_to_next_magic(file);
    return false;
}

void block_file_close(struct block_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
    buffer_free(&file->window);
}

bool trace_is_file_name(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, TRACE_SUFFIX) == 0;
}

struct text trace_stem_of(const char *path)
{
    const char *name = basename(path);
    return (struct text){path, (size_t)(name - path) + strcspn(name, ".")};
}

int64_t trace_segment_of(const char *path)
{
    const char *dot = path + trace_stem_of(path).size;
    return *dot ? strtoll(dot + 1, NULL, 10) : 0;
}
