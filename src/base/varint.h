/* Base-128 integers, as in protobuf, and a bounds-checked reader for them. */
#pragma once

#include "base/macros.h"
#include "base/text.h"

#define VARINT_MAX_SIZE 10

static inline uint8_t *varint_put(uint8_t *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

/* Folds the sign into the lowest bit, so that small differences of either sign stay short. */
static inline uint64_t zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

/* Reading past the end gives zeroes and sets `failed`, so callers check once, afterwards. */
struct scanner {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct scanner scanner_over(struct text text)
{
    const uint8_t *start = (const uint8_t *)(text.data ? text.data : "");
    return (struct scanner){start, start + text.size, false};
}

static inline bool scanner_done(const struct scanner *in)
{
    return in->at == in->end;
}

static inline uint64_t scan_varint(struct scanner *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && LIKELY(in->at < in->end); shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

/* A value that must be below `limit`. */
static inline uint64_t scan_below(struct scanner *in, uint64_t limit)
{
    uint64_t value = scan_varint(in);
    if (LIKELY(value < limit))
        return value;
    in->failed = true;
    return 0;
}

static inline struct text scan_text(struct scanner *in)
{
    uint64_t size = scan_varint(in);
    if (size > (uint64_t)(in->end - in->at)) {
        in->failed = true;
        size = 0;
    }
    struct text text = {(const char *)in->at, size};
    in->at += size;
    return text;
}
