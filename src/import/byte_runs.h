/*
 * Looks at sixteen bytes at once. Most runs of blanks, digits or letters in a trace are shorter,
 * so the processor has no loop's end to guess.
 */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define AT_ONCE 16
typedef int8_t some_bytes __attribute__((vector_size(AT_ONCE)));

/* The index of the first that a comparison found true, or AT_ONCE. */
static inline int first_true(some_bytes found)
{
#ifdef __SSE2__
    return __builtin_ctz((unsigned)_mm_movemask_epi8((__m128i)found) | 1U << AT_ONCE);
#else
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    return halves[0]   ? __builtin_ctzll(le64toh(halves[0])) / 8
           : halves[1] ? 8 + __builtin_ctzll(le64toh(halves[1])) / 8
                       : AT_ONCE;
#endif
}

/* Gives where a run ends. `ends` is a condition on `c`, which is first many bytes, and near the end
 * a single one. */
#define DEFINE_RUN(name, ends)                                           \
    static inline const char *name(const char *at, const char *end)      \
    {                                                                    \
        for (some_bytes c; LIKELY(end - at >= AT_ONCE); at += AT_ONCE) { \
            memcpy(&c, at, sizeof c);                                    \
            int first = first_true(ends);                                \
            if (LIKELY(first < AT_ONCE))                                 \
                return at + first;                                       \
        }                                                                \
        for (int8_t c; at < end; at++) {                                 \
            c = (int8_t)*at;                                             \
            if (ends)                                                    \
                break;                                                   \
        }                                                                \
        return at;                                                       \
    }

DEFINE_RUN(end_of_space, (c != ' ') & (c != '\n') & (c != '\r') & (c != '\t'))
DEFINE_RUN(end_of_digits, (c < '0') | (c > '9'))
DEFINE_RUN(end_of_plain_text, (c == '"') | (c == '\\'))

static inline int64_t count_byte(const char *at, const char *end, int8_t byte)
{
    int64_t count = 0;
    while (end - at >= AT_ONCE) {
        some_bytes c, counts = {0};
        for (int round = 0; round < INT8_MAX && end - at >= AT_ONCE; round++, at += AT_ONCE) {
            memcpy(&c, at, sizeof c);
            counts -= c == byte;
        }
        for (int i = 0; i < AT_ONCE; i++)
            count += counts[i];
    }
    for (; at < end; at++)
        count += (int8_t)*at == byte;
    return count;
}
