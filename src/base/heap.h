/* A binary heap in the caller's array. The item that comes before all others is at index 0. */
#pragma once

#include <stddef.h>

/*
 * Defines the functions below for one type of item, so that the comparison is inlined. It is
 * called as comes_before(context, &left, &right).
 *
 *   NAME_build(context, items, count)   orders any array
 *   NAME_settle(context, items, count)  after the first item has changed or been replaced
 *   NAME_push(context, items, &count, item)  needs room for one more
 *   NAME_pop(context, items, &count)    gives the first, and leaves it just past the new end
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define DEFINE_HEAP(name, type, comes_before)                                                      \
    HEAP_FUNCTION void name##_sift_down(const void *context, type *items, size_t count, size_t at) \
    {                                                                                              \
        type moving = items[at];                                                                   \
        for (size_t child; (child = 2 * at + 1) < count; at = child) {                             \
            child += child + 1 < count && comes_before(context, &items[child + 1], &items[child]); \
            if (!comes_before(context, &items[child], &moving))                                    \
                break;                                                                             \
            items[at] = items[child];                                                              \
        }                                                                                          \
        items[at] = moving;                                                                        \
    }                                                                                              \
    HEAP_FUNCTION void name##_build(const void *context, type *items, size_t count)                \
    {                                                                                              \
        for (size_t at = count / 2; at-- > 0;)                                                     \
            name##_sift_down(context, items, count, at);                                           \
    }                                                                                              \
    HEAP_FUNCTION void name##_settle(const void *context, type *items, size_t count)               \
    {                                                                                              \
        if (count > 1)                                                                             \
            name##_sift_down(context, items, count, 0);                                            \
    }                                                                                              \
    HEAP_FUNCTION void name##_push(const void *context, type *items, size_t *count, type item)     \
    {                                                                                              \
        size_t at = (*count)++;                                                                    \
        for (; at && comes_before(context, &item, &items[(at - 1) / 2]); at = (at - 1) / 2)        \
            items[at] = items[(at - 1) / 2];                                                       \
        items[at] = item;                                                                          \
    }                                                                                              \
    HEAP_FUNCTION type name##_pop(const void *context, type *items, size_t *count)                 \
    {                                                                                              \
        type first = items[0];                                                                     \
        size_t left = --*count;                                                                    \
        items[0] = items[left];                                                                    \
        name##_settle(context, items, left);                                                       \
        return items[left] = first;                                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define HEAP_FUNCTION __attribute__((unused)) static inline
