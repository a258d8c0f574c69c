#include "export/protobuf.h"

#include "base/escape.h"

void protobuf_integer(struct buffer *out, uint32_t field, uint64_t value)
{
    protobuf_written_up_to(out,
                           protobuf_put_integer(buffer_room(out, PROTOBUF_ROOM), field, value));
}

void protobuf_fixed64(struct buffer *out, uint32_t field, uint64_t value)
{
    protobuf_written_up_to(out,
                           protobuf_put_fixed64(buffer_room(out, PROTOBUF_ROOM), field, value));
}

void protobuf_string(struct buffer *out, uint32_t field, struct text text)
{
    size_t start = protobuf_begin(out, field);
    escape_utf8(out, text);
    protobuf_end(out, start);
}

size_t protobuf_begin(struct buffer *out, uint32_t field)
{
    protobuf_written_up_to(out, protobuf_put_begin(buffer_room(out, PROTOBUF_ROOM), field));
    return out->size;
}

uint8_t *protobuf_put_long_end(uint8_t *at, uint8_t *start)
{
    uint8_t prefix[VARINT_MAX_SIZE];
    size_t size = (size_t)(at - start), extra = (size_t)(varint_put(prefix, size) - prefix) - 1;
    memmove(start + extra, start, size);
    memcpy(start - 1, prefix, extra + 1);
    return at + extra;
}

void protobuf_end(struct buffer *out, size_t start)
{
    uint8_t *at = buffer_room(out, PROTOBUF_ROOM);
    protobuf_written_up_to(out, protobuf_put_end(at, out->data + start));
}
