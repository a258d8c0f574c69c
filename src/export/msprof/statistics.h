/* The count, sum, extremes and variance of durations, by name and group. Zeroed is empty. */
#pragma once

#include "base/table.h"

struct statistic {
    int64_t group;
    struct text name; /* set by statistics_sort() */
    int64_t count, total_ns, min_ns, max_ns;
    long double mean_ns, squares; /* of the distances from the mean */
};

struct statistics {
    struct statistic *rows;
    size_t count, capacity;
    int64_t total_ns;
    struct table keys;
    struct buffer key;
};

enum statistics_order { BY_FALLING_TOTAL, BY_GROUP_AND_NAME };

void statistics_add(struct statistics *statistics, int64_t group, struct text name, int64_t ns);
/* Nothing may be added afterwards. */
void statistics_sort(struct statistics *statistics, enum statistics_order order);
void statistics_free(struct statistics *statistics);

/* Negative if there is no time to share. */
static inline long double statistic_percent(const struct statistics *all,
                                            const struct statistic *row)
{
    return all->total_ns ? 100.0L * (long double)row->total_ns / (long double)all->total_ns : -1;
}
