#include "export/msprof/statistics.h"

#include <stdlib.h>

/* Keeps memory bounded when every call has a name of its own. */
#define MAX_NAMES 100000

static struct text key_of(struct statistics *statistics, int64_t group, struct text name)
{
    statistics->key.size = 0;
    buffer_add(&statistics->key, &group, sizeof group);
    buffer_add(&statistics->key, name.data, name.size);
    return buffer_text(&statistics->key);
}

void statistics_add(struct statistics *statistics, int64_t group, struct text name, int64_t ns)
{
    struct text key = key_of(statistics, group, name);
    if (statistics->count >= MAX_NAMES && table_find(&statistics->keys, key) == TABLE_MISSING)
        key = key_of(statistics, group, text_of("(other names)"));
    uint32_t index = table_add(&statistics->keys, key);
    statistics->count = statistics->keys.count;
    ARRAY_RESERVE(statistics->rows, statistics->capacity, statistics->count);
    struct statistic *row = &statistics->rows[index];
    row->group = group;
    row->min_ns = row->count++ ? MIN(row->min_ns, ns) : ns;
    row->max_ns = MAX(row->max_ns, ns);
    row->total_ns = saturating_add(row->total_ns, ns);
    statistics->total_ns = saturating_add(statistics->total_ns, ns);
    long double distance = (long double)ns - row->mean_ns;
    row->mean_ns += distance / (long double)row->count;
    row->squares += distance * ((long double)ns - row->mean_ns);
}

static int by_group_and_name(const void *left, const void *right)
{
    const struct statistic *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return text_compare(a->name, b->name);
}

static int by_falling_total(const void *left, const void *right)
{
    const struct statistic *a = left, *b = right;
    if (a->total_ns != b->total_ns)
        return a->total_ns > b->total_ns ? -1 : 1;
    return by_group_and_name(left, right);
}

void statistics_sort(struct statistics *statistics, enum statistics_order order)
{
    for (uint32_t i = 0; i < statistics->count; i++) {
        struct text key = table_text(&statistics->keys, i);
        statistics->rows[i].name =
            (struct text){key.data + sizeof(int64_t), key.size - sizeof(int64_t)};
    }
    if (statistics->count)
        qsort(statistics->rows, statistics->count, sizeof *statistics->rows,
              order == BY_FALLING_TOTAL ? by_falling_total : by_group_and_name);
}

void statistics_free(struct statistics *statistics)
{
    free(statistics->rows);
    table_free(&statistics->keys);
    buffer_free(&statistics->key);
    *statistics = (struct statistics){0};
}
