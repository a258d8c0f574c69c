/* Base-128 integers, as in protobuf, and a bounds-checked reader for them. */
#pragma once

#include <stddef.h>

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

/* `end` is NULL, and the value 0, if it is cut short or too long. */
struct scanned_varint {
    uint64_t value;
    const uint8_t *end;
};

struct scanned_varint varint_scan_slowly(const uint8_t *at, const uint8_t *end);

/* Of a word that holds nothing after the integer's last byte. */
static ALWAYS_INLINE uint64_t varint_from_word(uint64_t value)
{
    value = (value & 0x007f007f007f007fULL) | (value & 0x7f007f007f007f00ULL) >> 1;
    value = (value & 0x00003fff00003fffULL) | (value & 0x3fff00003fff0000ULL) >> 2;
    return (value & 0x000000000fffffffULL) | (value & 0x0fffffff00000000ULL) >> 4;
}

/* Takes up to eight bytes at once, as a loop over a time's bytes mispredicts its end. */
static ALWAYS_INLINE uint64_t scan_varint(struct scanner *in)
{
    if (LIKELY(in->at < in->end && *in->at < 0x80))
        return *in->at++;
    uint64_t value = 0, ends = 0;
    if (LIKELY(in->end - in->at >= (ptrdiff_t)sizeof value)) {
        memcpy(&value, in->at, sizeof value);
        ends = ~value & 0x8080808080808080ULL;
    }
    if (UNLIKELY(!ends)) {
        struct scanned_varint scanned = varint_scan_slowly(in->at, in->end);
        in->failed |= !scanned.end;
        in->at = scanned.end ? scanned.end : in->end;
        return scanned.value;
    }
    in->at += __builtin_ctzll(ends) / 8 + 1;
    return varint_from_word(value & (ends ^ (ends - 1)));
}

static inline void scan_past_varints(struct scanner *in, uint64_t count)
{
    while (count && in->at < in->end)
        count -= *in->at++ < 0x80;
    in->failed |= count > 0;
}

/* A value that must be below `limit`. */
static ALWAYS_INLINE uint64_t scan_below(struct scanner *in, uint64_t limit)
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
