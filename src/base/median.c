#include "base/median.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

void median_add(struct median *median, int64_t value)
{
    uint64_t at = median->seen++;
    /* A hash stands in for chance, so that one run always gives one answer. */
    if (at >= MEDIAN_KEPT)
        at = text_hash((struct text){(const char *)&at, sizeof at}) % median->seen;
    if (at < MEDIAN_KEPT) {
        ARRAY_RESERVE(median->values, median->capacity, at + 1);
        median->values[at] = value;
    }
}

void median_add_times(struct median *median, int64_t value, int64_t times)
{
    for (; times > 0 && (times == 1 || median->seen < MEDIAN_KEPT); times--)
        median_add(median, value);
    if (times <= 0)
        return;
    /* It takes over its share of the sample, which is far less work than adding it so often. */
    median->seen += (uint64_t)times;
    uint64_t key[] = {median->seen, 0};
    uint64_t rounding = text_hash((struct text){(const char *)key, sizeof key}) % median->seen;
    uint64_t places = ((uint64_t)times * MEDIAN_KEPT + rounding) / median->seen;
    for (key[1] = 1; key[1] <= places; key[1]++)
        median->values[text_hash((struct text){(const char *)key, sizeof key}) % MEDIAN_KEPT] =
            value;
}

static int by_value(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t median_value(struct median *median)
{
    size_t count = MIN(median->seen, MEDIAN_KEPT);
    if (!count)
        return -1;
    qsort(median->values, count, sizeof *median->values, by_value);
    int64_t low = median->values[(count - 1) / 2], high = median->values[count / 2];
    return low + (high - low) / 2;
}

void median_free(struct median *median)
{
    free(median->values);
    *median = (struct median){0};
}

int64_t median_of_few(const int64_t *values, size_t count)
{
    int64_t median = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t not_above = 0;
        for (size_t other = 0; other < count; other++)
            not_above += values[other] <= values[i];
        if (2 * not_above >= count)
            median = MIN(median, values[i]);
    }
    return median;
}
