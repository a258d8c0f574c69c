#include "base/number_set.h"

#include <inttypes.h>
#include <stdlib.h>

#define RANGES_SHOWN 10

/* The first range that ends at or after `number`. */
static size_t find_range(const struct number_set *set, int64_t number)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->ranges[middle].last < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void number_set_add(struct number_set *set, int64_t number)
{
    ARRAY_RESERVE(set->ranges, set->capacity, set->count + 1);
    size_t at = find_range(set, number - 1);
    struct number_range *range = &set->ranges[at];
    if (at == set->count || range->first > number + 1) {
        memmove(range + 1, range, (set->count++ - at) * sizeof *range);
        *range = (struct number_range){number, number};
        return;
    }
    range->first = MIN(range->first, number);
    range->last = MAX(range->last, number);
    if (at + 1 < set->count && range[1].first == range->last + 1) {
        range->last = range[1].last;
        memmove(range + 1, range + 2, (--set->count - at - 1) * sizeof *range);
    }
}

bool number_set_has(const struct number_set *set, int64_t number)
{
    size_t at = find_range(set, number);
    return at < set->count && set->ranges[at].first <= number;
}

int64_t number_set_size(const struct number_set *set)
{
    int64_t size = 0;
    for (size_t i = 0; i < set->count; i++)
        size += set->ranges[i].last - set->ranges[i].first + 1;
    return size;
}

void number_set_describe(const struct number_set *set, const char *noun, struct buffer *out)
{
    if (!set->count) {
        buffer_printf(out, "no %s", noun);
        return;
    }
    buffer_printf(out, "%s%s ", noun, number_set_size(set) == 1 ? "" : "s");
    for (size_t i = 0; i < set->count; i++) {
        if (i == RANGES_SHOWN - 1 && set->count > RANGES_SHOWN) {
            buffer_add_string(out, ", ...");
            i = set->count - 1;
        }
        const struct number_range *range = &set->ranges[i];
        buffer_printf(out, "%s%" PRId64, i ? ", " : "", range->first);
        if (range->last > range->first)
            buffer_printf(out, "-%" PRId64, range->last);
    }
}

void number_set_free(struct number_set *set)
{
    free(set->ranges);
    *set = (struct number_set){0};
}

void number_set_add_all(struct number_set *set, const struct number_set *more)
{
    if (!more->count)
        return;
    struct number_set all = {0};
    ARRAY_RESERVE(all.ranges, all.capacity, set->count + more->count);
    for (size_t own = 0, other = 0; own < set->count || other < more->count;) {
        bool takes_own = other == more->count ||
                         (own < set->count && set->ranges[own].first < more->ranges[other].first);
        struct number_range next = takes_own ? set->ranges[own++] : more->ranges[other++];
        struct number_range *last = all.count ? &all.ranges[all.count - 1] : NULL;
        if (last && next.first - 1 <= last->last)
            last->last = MAX(last->last, next.last);
        else
            all.ranges[all.count++] = next;
    }
    number_set_free(set);
    *set = all;
}
