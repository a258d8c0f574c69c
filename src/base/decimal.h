/* Decimal digits for writers of many numbers. Each may write on all of DECIMAL_ROOM bytes. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

#define DECIMAL_ROOM 32
#define EIGHT_DIGITS 100000000U
#define EIGHT_ZEROES 0x3030303030303030ULL

/* One digit to a byte, and the first lowest. Each step divides all parts of the word at once. */
static ALWAYS_INLINE uint64_t decimal_digits(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007fULL;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000fULL;
    return tens | (twos - tens * 10) << 8;
}

/* The same for a value below 10,000. */
static ALWAYS_INLINE uint32_t decimal_four_digits(uint32_t value)
{
    uint32_t hundreds = value * 10486 >> 20, twos = hundreds | (value - hundreds * 100) << 16;
    uint32_t tens = (twos * 103 >> 10) & 0x000f000f;
    return tens | (twos - tens * 10) << 8;
}

static ALWAYS_INLINE uint8_t *decimal_put_word(uint8_t *to, uint64_t digits, unsigned left_out)
{
    digits = (digits | EIGHT_ZEROES) >> left_out * 8;
    memcpy(to, &digits, sizeof digits);
    return to + sizeof digits - left_out;
}

/* Of a value below EIGHT_DIGITS, with at least `least` digits. */
static ALWAYS_INLINE uint8_t *decimal_put_short(uint8_t *to, uint32_t value, unsigned least)
{
    uint64_t digits = decimal_digits(value);
    return decimal_put_word(to, digits,
                            (unsigned)__builtin_ctzll(digits | 1ULL << (64 - 8 * least)) / 8);
}

/* Puts the sign and all but the last eight digits, which it leaves in `*size`. */
static ALWAYS_INLINE uint8_t *decimal_put_head(uint8_t *to, bool is_negative, uint64_t *size)
{
    if (UNLIKELY(is_negative))
        *to++ = '-';
    uint64_t high = *size / EIGHT_DIGITS;
    if (!high)
        return to;
    *size %= EIGHT_DIGITS;
    if (LIKELY(high < EIGHT_DIGITS))
        return decimal_put_short(to, (uint32_t)high, 1);
    to = decimal_put_short(to, (uint32_t)(high / EIGHT_DIGITS), 1);
    return decimal_put_word(to, decimal_digits(high % EIGHT_DIGITS), 0);
}

/* `least` is from 1 to 8. */
static ALWAYS_INLINE uint8_t *decimal_put_padded(uint8_t *to, int64_t value, unsigned least)
{
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    bool is_long = size >= EIGHT_DIGITS;
    to = decimal_put_head(to, value < 0, &size);
    return is_long ? decimal_put_word(to, decimal_digits((uint32_t)size), 0)
                   : decimal_put_short(to, (uint32_t)size, least);
}

static inline uint8_t *decimal_put(uint8_t *to, int64_t value)
{
    if (value < 0 || value >= 10000)
        return decimal_put_padded(to, value, 1);
    uint32_t digits = decimal_four_digits((uint32_t)value);
    return decimal_put_word(to, (uint64_t)digits << 32,
                            4 + (unsigned)__builtin_ctz(digits | 1U << 24) / 8);
}

/* 1500 is "1.500". */
static inline uint8_t *decimal_put_thousandths(uint8_t *to, int64_t value)
{
    if (LIKELY(value >= 0 && value < EIGHT_DIGITS)) {
        uint64_t digits = decimal_digits((uint32_t)value);
        to = decimal_put_word(to, digits, (unsigned)__builtin_ctzll(digits | 1ULL << 32) / 8);
        uint32_t fraction = (uint32_t)((digits | EIGHT_ZEROES) >> 40) << 8 | '.';
        return mempcpy(to - 3, &fraction, sizeof fraction);
    }
    to = decimal_put_padded(to, value, 4);
    uint8_t fraction[] = {'.', to[-3], to[-2], to[-1]};
    memcpy(to - 3, fraction, sizeof fraction);
    return to + 1;
}

/* All but the last eight digits of the latest time, which mostly hold for the next. Zeroed is
 * ready. */
struct decimal_clock {
    int64_t from_ns;
    size_t size;
    uint8_t head[DECIMAL_ROOM];
};

/* As decimal_put_thousandths(). */
static ALWAYS_INLINE uint8_t *decimal_put_time(struct decimal_clock *clock, uint8_t *to, int64_t ns)
{
    if (UNLIKELY(ns < EIGHT_DIGITS))
        return decimal_put_thousandths(to, ns);
    uint64_t rest = (uint64_t)(ns - clock->from_ns);
    if (UNLIKELY(rest >= EIGHT_DIGITS)) {
        rest = (uint64_t)ns;
        clock->size = (size_t)(decimal_put_head(clock->head, false, &rest) - clock->head);
        clock->from_ns = ns - (int64_t)rest;
    }
    memcpy(to, clock->head, DECIMAL_ROOM / 2);
    to += clock->size;
    uint64_t digits = decimal_digits((uint32_t)rest) | EIGHT_ZEROES;
    memcpy(to + 1, &digits, sizeof digits);
    memcpy(to, &digits, 5);
    to[5] = '.';
    return to + 9;
}
