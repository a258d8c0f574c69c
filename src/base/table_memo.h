/*
 * Finds a table's texts without hashing them, for texts that mostly come from the same addresses.
 * It only guesses, and checks each guess, so nothing makes it stale. Zeroed is empty.
 */
#pragma once

#include "base/table.h"

#define TABLE_MEMO_SIZE 2048

struct table_memo {
    uint32_t guesses[TABLE_MEMO_SIZE];
};

static inline uint32_t *table_memo_guess(struct table_memo *memo, struct text text)
{
    return &memo->guesses[((uintptr_t)text.data / 2 + text.size) % TABLE_MEMO_SIZE];
}

/* For a constant `width`, and a size of up to twice that. */
static ALWAYS_INLINE bool ends_are_equal(const void *left, struct text right, size_t width)
{
    size_t last = right.size - width;
    return memcmp(left, right.data, width) == 0 &&
           memcmp((const char *)left + last, right.data + last, width) == 0;
}

static ALWAYS_INLINE bool table_has_at(const struct table *table, uint32_t index, struct text text)
{
    if (index >= table->count || table->entries[index].size != text.size)
        return false;
    const char *known = (const char *)table->bytes.data + table->entries[index].offset;
    if (text.size >= 8 && text.size <= 16)
        return ends_are_equal(known, text, 8);
    if (text.size >= 4 && text.size < 8)
        return ends_are_equal(known, text, 4);
    return text_equal((struct text){known, text.size}, text);
}

/* As table_add(). */
static ALWAYS_INLINE uint32_t table_memo_add(struct table_memo *memo, struct table *table,
                                             struct text text)
{
    uint32_t *guess = table_memo_guess(memo, text);
    return LIKELY(table_has_at(table, *guess, text)) ? *guess : (*guess = table_add(table, text));
}
