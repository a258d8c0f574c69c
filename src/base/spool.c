#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/heap.h"

/* Of records and their entries together. Sorting takes half as much again for the entries. */
#define BATCH_SIZE (24 << 20)
#define WRITE_SIZE (1 << 18)
#define READ_SIZE (1 << 15)
#define HEAD_SIZE (3 * (size_t)VARINT_MAX_SIZE)

struct spool_entry {
    uint64_t key, tie;
    uint32_t lane, offset, size;
};

struct extent {
    int64_t begin, end;
};

struct spool_lane {
    struct extent *extents;
    size_t count, capacity;
};

/* A place in one sorted extent. */
struct head {
    struct extent rest;
    struct buffer bytes;
    size_t at;
    struct spool_record record;
};

struct spool_reader {
    struct spool *spool;
    struct head *heads;
    uint32_t *heap;
    size_t head_count, heap_count;
    bool has_given;
};

static inline bool is_before(const struct spool_entry *a, const struct spool_entry *b)
{
    return a->lane != b->lane ? a->lane < b->lane
           : a->key != b->key ? a->key < b->key
                              : a->tie < b->tie;
}

/* A stable merge sort. Unlike qsort(), it passes over what is in order, as most of a file is. */
static void sort(struct spool_entry *entries, size_t count, struct spool_entry *spare)
{
    if (count < 2)
        return;
    struct spool_entry *right = entries + count / 2, *end = entries + count, *to = entries;
    sort(entries, count / 2, spare);
    sort(right, count - count / 2, spare);
    if (!is_before(right, right - 1))
        return;
    while (!is_before(right, to))
        to++;
    struct spool_entry *left = spare, *left_end = spare + (right - to);
    memcpy(spare, to, (size_t)(right - to) * sizeof *spare);
    while (left < left_end)
        *to++ = right < end && is_before(right, left) ? *right++ : *left++;
}

static void open_file(struct spool *spool)
{
    spool->fd = files_open_temporary();
    spool->is_open = spool->fd >= 0;
    if (!spool->is_open)
        spool->failure = errno;
}

static void write_out(struct spool *spool)
{
    if (!spool->is_open && !spool->failure)
        open_file(spool);
    if (!spool->failure && files_write_all(spool->fd, spool->out.data, spool->out.size) < 0)
        spool->failure = errno;
    spool->size += (int64_t)spool->out.size;
    spool->out.size = 0;
}

static struct extent *begin_extent(struct spool *spool, uint32_t index)
{
    ARRAY_RESERVE(spool->lanes, spool->lane_capacity, (size_t)index + 1);
    struct spool_lane *lane = &spool->lanes[index];
    ARRAY_RESERVE(lane->extents, lane->capacity, lane->count + 1);
    lane->extents[lane->count].begin = spool->size + (int64_t)spool->out.size;
    return &lane->extents[lane->count++];
}

static void write_batch(struct spool *spool)
{
    if (!spool->entry_count)
        return;
    struct spool_entry *spare = xcalloc(spool->entry_count / 2 + 1, sizeof *spare);
    sort(spool->entries, spool->entry_count, spare);
    free(spare);
    for (size_t i = 0; i < spool->entry_count;) {
        uint32_t lane = spool->entries[i].lane;
        struct extent *extent = begin_extent(spool, lane);
        for (uint64_t key = 0; i < spool->entry_count && spool->entries[i].lane == lane; i++) {
            const struct spool_entry *entry = &spool->entries[i];
            buffer_add_varint(&spool->out, entry->key - key);
            buffer_add_varint(&spool->out, entry->tie);
            buffer_add_text(&spool->out,
                            (struct text){(char *)spool->batch.data + entry->offset, entry->size});
            key = entry->key;
            if (spool->out.size >= WRITE_SIZE)
                write_out(spool);
        }
        extent->end = spool->size + (int64_t)spool->out.size;
    }
    write_out(spool);
    spool->entry_count = spool->batch.size = 0;
}

void spool_add(struct spool *spool, uint32_t lane, struct spool_record record)
{
    ARRAY_RESERVE(spool->entries, spool->entry_capacity, spool->entry_count + 1);
    spool->entries[spool->entry_count++] = (struct spool_entry){
        record.key, record.tie, lane, (uint32_t)spool->batch.size, (uint32_t)record.bytes.size};
    buffer_add(&spool->batch, record.bytes.data, record.bytes.size);
    if (spool->batch.size + spool->entry_count * sizeof *spool->entries >= BATCH_SIZE)
        write_batch(spool);
}

static void free_batch(struct spool *spool)
{
    buffer_free(&spool->batch);
    buffer_free(&spool->out);
    free(spool->entries);
    spool->entries = NULL;
    spool->entry_capacity = 0;
}

int spool_flush(struct spool *spool, struct error *err)
{
    write_batch(spool);
    free_batch(spool);
    if (!spool->failure)
        return 0;
    errno = spool->failure;
    return error_from_errno(err, "cannot sort events in %s (TMPDIR names another place)",
                            files_temporary_directory());
}

void spool_free(struct spool *spool)
{
    free_batch(spool);
    for (size_t i = 0; i < spool->lane_capacity; i++)
        free(spool->lanes[i].extents);
    free(spool->lanes);
    if (spool->is_open)
        close(spool->fd);
    *spool = (struct spool){0};
}

/* Has `needed` bytes ready, or all that are left. */
static void fill(struct spool *spool, struct head *head, size_t needed)
{
    size_t held = head->bytes.size - head->at, left = (size_t)(head->rest.end - head->rest.begin);
    if (held >= needed || !left)
        return;
    if (held)
        memmove(head->bytes.data, head->bytes.data + head->at, held);
    head->bytes.size = held;
    head->at = 0;
    size_t size = MIN(MAX(needed, READ_SIZE) - held, left);
    ssize_t got = files_read_at(spool->fd, buffer_room(&head->bytes, size), size, head->rest.begin);
    if (got != (ssize_t)size) {
        spool->failure = got < 0 ? errno : EIO;
        head->rest.begin = head->rest.end;
        return;
    }
    head->bytes.size += size;
    head->rest.begin += got;
}

static bool advance(struct spool *spool, struct head *head)
{
    fill(spool, head, HEAD_SIZE);
    if (head->at == head->bytes.size)
        return false;
    struct scanner in = {head->bytes.data + head->at, head->bytes.data + head->bytes.size};
    head->record.key += scan_varint(&in);
    head->record.tie = scan_varint(&in);
    size_t size = scan_varint(&in);
    head->at = (size_t)(in.at - head->bytes.data);
    fill(spool, head, size);
    if (in.failed || head->bytes.size - head->at < size)
        return false;
    head->record.bytes = (struct text){(char *)head->bytes.data + head->at, size};
    head->at += size;
    return true;
}

static bool comes_before(const struct head *heads, const uint32_t *left, const uint32_t *right)
{
    const struct spool_record *a = &heads[*left].record, *b = &heads[*right].record;
    if (a->key != b->key)
        return a->key < b->key;
    return a->tie != b->tie ? a->tie < b->tie : *left < *right;
}

DEFINE_HEAP(heap, uint32_t, comes_before)

struct spool_reader *spool_read(struct spool *spool, uint32_t lane)
{
    struct spool_reader *reader = xcalloc(1, sizeof *reader);
    size_t count = lane < spool->lane_capacity ? spool->lanes[lane].count : 0;
    *reader = (struct spool_reader){spool, xcalloc(count + 1, sizeof *reader->heads),
                                    xcalloc(count + 1, sizeof *reader->heap), count};
    for (uint32_t i = 0; i < count; i++) {
        reader->heads[i].rest = spool->lanes[lane].extents[i];
        if (advance(spool, &reader->heads[i]))
            reader->heap[reader->heap_count++] = i;
    }
    heap_build(reader->heads, reader->heap, reader->heap_count);
    return reader;
}

bool spool_next(struct spool_reader *reader, struct spool_record *record)
{
    if (reader->has_given && reader->heap_count) {
        if (!advance(reader->spool, &reader->heads[reader->heap[0]]))
            reader->heap[0] = reader->heap[--reader->heap_count];
        heap_settle(reader->heads, reader->heap, reader->heap_count);
    }
    reader->has_given = true;
    if (reader->heap_count)
        *record = reader->heads[reader->heap[0]].record;
    return reader->heap_count > 0;
}

void spool_reader_close(struct spool_reader *reader)
{
    for (size_t i = 0; i < reader->head_count; i++)
        buffer_free(&reader->heads[i].bytes);
    free(reader->heads);
    free(reader->heap);
    free(reader);
}
