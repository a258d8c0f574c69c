/* A borrowed run of bytes. It need not be UTF-8, nor end in NUL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct text {
    const char *data;
    size_t size;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool text_starts_with(struct text text, const char *prefix)
{
    size_t size = strlen(prefix);
    return text.size >= size && memcmp(text.data, prefix, size) == 0;
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    __uint128_t product = (__uint128_t)(hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Not stable across releases: never store it. */
uint64_t text_hash(struct text text);
/* FNV-1a, for checksums and for names that two programs must agree on. */
uint64_t text_stable_hash(struct text text);
int text_compare(struct text a, struct text b);
/* Whether it is one of the words between the commas of `list`. */
bool text_is_listed(struct text text, const char *list);
/* Copies what fits and ends it with NUL. */
void text_copy(char *to, size_t capacity, struct text text);

#define STRING_COPY(array, string) text_copy(array, sizeof(array), text_of(string))
