/* Allocation that ends the process on failure. Never linked into the job. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

/* For what a library allocates. */
void *must_exist(void *block) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *block, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *string) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

void *array_grow(void *items, size_t item_size, size_t *capacity, size_t needed)
    __attribute__((returns_nonnull));

/* Makes room for `needed` items. New room is zeroed. */
#define ARRAY_RESERVE(items, capacity, needed)                                    \
    do {                                                                          \
        if (UNLIKELY((needed) > (capacity) || !(items)))                          \
            (items) = array_grow(items, sizeof(*(items)), &(capacity), (needed)); \
    } while (0)
