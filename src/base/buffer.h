/* Growing bytes. A zeroed buffer is empty. */
#pragma once

#include "base/alloc.h"
#include "base/varint.h"

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* Room for `size` more bytes, which count only once the caller adds to `size`. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t size)
{
    ARRAY_RESERVE(buffer->data, buffer->capacity, buffer->size + size);
    return buffer->data + buffer->size;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_room(buffer, size), bytes, size);
    buffer->size += size;
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, string, strlen(string));
}

static inline void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *room = buffer_room(buffer, VARINT_MAX_SIZE);
    buffer->size += (size_t)(varint_put(room, value) - room);
}

/* With its size first, for scan_text(). */
static inline void buffer_add_text(struct buffer *buffer, struct text text)
{
    buffer_add_varint(buffer, text.size);
    buffer_add(buffer, text.data, text.size);
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){(const char *)buffer->data, buffer->size};
}

void buffer_add_decimal(struct buffer *buffer, int64_t value);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* The contents ended by NUL, valid until the next change. */
const char *buffer_string(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
