#include "model/members.h"

#include <stdio.h>

/* Bounds the work that a damaged text can ask for. */
#define LARGEST_RANK (1 << 20)

size_t members_write(const int *ranks, size_t count, char *to, size_t capacity)
{
    size_t size = 0;
    for (size_t first = 0, last; first < count; first = last + 1) {
        int stride = first + 1 < count ? ranks[first + 1] - ranks[first] : 0;
        for (last = first;
             stride > 0 && last + 1 < count && ranks[last + 1] - ranks[last] == stride;)
            last++;
        if (stride != 1 && last == first + 1)
            last = first;
        const char *comma = first ? "," : "";
        char *at = to + size;
        size_t room = capacity - size;
        if (last == first)
            size += (size_t)snprintf(at, room, "%s%d", comma, ranks[first]);
        else if (stride == 1)
            size += (size_t)snprintf(at, room, "%s%d-%d", comma, ranks[first], ranks[last]);
        else
            size +=
                (size_t)snprintf(at, room, "%s%d-%d:%d", comma, ranks[first], ranks[last], stride);
        if (size >= capacity)
            return 0;
    }
    return size;
}

static bool skip(struct text *text, char sign)
{
    if (!text->size || *text->data != sign)
        return false;
    *text = (struct text){text->data + 1, text->size - 1};
    return true;
}

static int64_t take_number(struct text *text)
{
    int64_t number = -1;
    while (text->size && *text->data >= '0' && *text->data <= '9' && number <= LARGEST_RANK) {
        number = (number < 0 ? 0 : number * 10) + (*text->data - '0');
        skip(text, *text->data);
    }
    return number <= LARGEST_RANK ? number : -1;
}

bool members_next(struct members_walk *walk, int64_t *rank)
{
    if (walk->next > walk->last) {
        walk->next = take_number(&walk->rest);
        walk->last = skip(&walk->rest, '-') ? take_number(&walk->rest) : walk->next;
        walk->stride = skip(&walk->rest, ':') ? take_number(&walk->rest) : 1;
        skip(&walk->rest, ',');
        if (walk->next < 0 || walk->last < walk->next || walk->stride < 1) {
            *walk = members_walk(text_of(""));
            return false;
        }
    }
    *rank = walk->next;
    walk->next += walk->stride;
    return true;
}
