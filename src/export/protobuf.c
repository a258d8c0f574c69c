#include "export/protobuf.h"

#include "base/escape.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2 };

static void add_tag(struct buffer *out, uint32_t field, enum wire_type type)
{
    buffer_add_varint(out, field << 3 | type);
}

void protobuf_integer(struct buffer *out, uint32_t field, uint64_t value)
{
    add_tag(out, field, WIRE_VARINT);
    buffer_add_varint(out, value);
}

void protobuf_fixed64(struct buffer *out, uint32_t field, uint64_t value)
{
    uint8_t bytes[sizeof value];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    add_tag(out, field, WIRE_FIXED64);
    buffer_add(out, bytes, sizeof bytes);
}

void protobuf_string(struct buffer *out, uint32_t field, struct text text)
{
    size_t start = protobuf_begin(out, field);
    escape_utf8(out, text);
    protobuf_end(out, start);
}

size_t protobuf_begin(struct buffer *out, uint32_t field)
{
    add_tag(out, field, WIRE_SIZED);
    /* One byte holds the size of nearly every message. The others move up when they end. */
    buffer_add_varint(out, 0);
    return out->size;
}

void protobuf_end(struct buffer *out, size_t start)
{
    uint8_t prefix[VARINT_MAX_SIZE];
    size_t size = out->size - start, extra = (size_t)(varint_put(prefix, size) - prefix) - 1;
    if (extra) {
        buffer_room(out, extra);
        memmove(out->data + start + extra, out->data + start, size);
        out->size += extra;
    }
    memcpy(out->data + start - 1, prefix, extra + 1);
}
