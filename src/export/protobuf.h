/* As much of the protobuf encoding as a writer needs. */
#pragma once

#include "base/buffer.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2 };

void protobuf_integer(struct buffer *out, uint32_t field, uint64_t value);
void protobuf_fixed64(struct buffer *out, uint32_t field, uint64_t value);
/* A string must be UTF-8, so this goes through escape_utf8(). */
void protobuf_string(struct buffer *out, uint32_t field, struct text text);
/* Starts a nested message, and gives what protobuf_end() needs to finish it. */
size_t protobuf_begin(struct buffer *out, uint32_t field);
void protobuf_end(struct buffer *out, size_t start);

/* The same for a writer that has made room: so much for each call. Each gives the new end. */
#define PROTOBUF_ROOM 16

static ALWAYS_INLINE uint8_t *protobuf_put_tag(uint8_t *at, uint32_t field, enum wire_type type)
{
    uint32_t tag = field << 3 | type;
    if (tag >= 0x80) {
        *at++ = (uint8_t)(tag | 0x80);
        tag >>= 7;
    }
    return varint_put(at, tag);
}

static ALWAYS_INLINE uint8_t *protobuf_put_integer(uint8_t *at, uint32_t field, uint64_t value)
{
    return varint_put(protobuf_put_tag(at, field, WIRE_VARINT), value);
}

/* For values of several bytes, such as times. It spreads their bits all at once. */
static ALWAYS_INLINE uint8_t *protobuf_put_large(uint8_t *at, uint32_t field, uint64_t value)
{
    if (UNLIKELY(value >> 56))
        return protobuf_put_integer(at, field, value);
    at = protobuf_put_tag(at, field, WIRE_VARINT);
    value = (value & 0x000000000fffffffULL) | (value & 0x00fffffff0000000ULL) << 4;
    value = (value & 0x00003fff00003fffULL) | (value & 0x0fffc0000fffc000ULL) << 2;
    value += value & 0x3f803f803f803f80ULL;
    unsigned last = (63 - (unsigned)__builtin_clzll(value | 1)) / 8;
    value |= 0x8080808080808080ULL & ((1ULL << last * 8) - 1);
    memcpy(at, &value, sizeof value);
    return at + last + 1;
}

static ALWAYS_INLINE uint8_t *protobuf_put_fixed64(uint8_t *at, uint32_t field, uint64_t value)
{
    return mempcpy(protobuf_put_tag(at, field, WIRE_FIXED64), &value, sizeof value);
}

/* One byte holds the size of nearly every message. The others move up when they end. */
static ALWAYS_INLINE uint8_t *protobuf_put_begin(uint8_t *at, uint32_t field)
{
    return protobuf_put_tag(at, field, WIRE_SIZED) + 1;
}

uint8_t *protobuf_put_long_end(uint8_t *at, uint8_t *start);

static ALWAYS_INLINE uint8_t *protobuf_put_end(uint8_t *at, uint8_t *start)
{
    if (UNLIKELY(at - start >= 0x80))
        return protobuf_put_long_end(at, start);
    start[-1] = (uint8_t)(at - start);
    return at;
}

static ALWAYS_INLINE void protobuf_written_up_to(struct buffer *out, const uint8_t *at)
{
    out->size = (size_t)(at - out->data);
}
