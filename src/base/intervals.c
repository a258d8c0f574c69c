#include "base/intervals.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define MOST_KEPT (1 << 18)

void intervals_add(struct intervals *intervals, int64_t begin, int64_t end)
{
    begin = MAX(begin, intervals->horizon);
    if (end <= begin)
        return;
    ARRAY_RESERVE(intervals->items, intervals->capacity, intervals->count + 1);
    while (intervals->count && intervals->items[intervals->count - 1].end >= begin) {
        struct interval last = intervals->items[--intervals->count];
        intervals->length -= last.end - last.begin;
        begin = MIN(begin, last.begin);
        end = MAX(end, last.end);
    }
    intervals->items[intervals->count++] = (struct interval){begin, end};
    intervals->length += end - begin;
    if (intervals->count == MOST_KEPT) {
        intervals->count /= 2;
        intervals->horizon = intervals->items[intervals->count - 1].end;
        memcpy(intervals->items, intervals->items + intervals->count,
               intervals->count * sizeof *intervals->items);
    }
}

void intervals_free(struct intervals *intervals)
{
    free(intervals->items);
    *intervals = (struct intervals){0};
}
