/* As much of the protobuf encoding as a writer needs. */
#pragma once

#include "base/buffer.h"

void protobuf_integer(struct buffer *out, uint32_t field, uint64_t value);
void protobuf_fixed64(struct buffer *out, uint32_t field, uint64_t value);
/* A string must be UTF-8, so this goes through escape_utf8(). */
void protobuf_string(struct buffer *out, uint32_t field, struct text text);
/* Starts a nested message, and gives what protobuf_end() needs to finish it. */
size_t protobuf_begin(struct buffer *out, uint32_t field);
void protobuf_end(struct buffer *out, size_t start);
