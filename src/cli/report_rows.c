#include "cli/report_rows.h"

#include <stdlib.h>

#define CULPRITS_SHOWN 3

/* The share of a step in which it does not wait for other ranks. */
static double busy_share(const struct rank_overview *rank)
{
    return rank->typical_ns > 0
               ? 1 - (double)rank->part_ns[ACTIVITY_COLLECTIVE_WAIT] / (double)rank->typical_ns
               : 0;
}

static double busy_ns(const struct rank_overview *rank)
{
    return busy_share(rank) * (double)rank->median_step_ns;
}

static int by_work(const void *left, const void *right)
{
    const struct rank_overview *a = *(const struct rank_overview *const *)left,
                               *b = *(const struct rank_overview *const *)right;
    return COMPARE(busy_ns(b), busy_ns(a)) ?: COMPARE(a, b);
}

static bool is_culprit(const struct findings *findings, int64_t rank)
{
    for (size_t i = 0; i < MIN(findings->count, CULPRITS_SHOWN); i++)
        if (findings->items[i].ranks.count && findings->items[i].ranks.ranges[0].first == rank)
            return true;
    return false;
}

struct report_rows report_rows_choose(const struct overview *overview, struct report_layout layout)
{
    size_t all = overview->rank_count;
    struct report_rows rows = {layout, xcalloc(all, sizeof *rows.ranks), all};
    for (size_t i = 0; i < all; i++)
        rows.ranks[i] = &overview->ranks[i];
    if (all <= layout.ranks)
        return rows;
    qsort(rows.ranks, all, sizeof *rows.ranks, by_work);
    rows.count = 0;
    for (size_t i = 0; i < all; i++)
        if (i == all / 2 || (layout.ranks > 1 && (i == 0 || i == all - 1)) ||
            is_culprit(&overview->findings, rows.ranks[i]->process->rank))
            rows.ranks[rows.count++] = rows.ranks[i];
    return rows;
}

void report_rows_gap(const struct report_rows *rows, struct buffer *out)
{
    buffer_add_string(out, rows->layout.is_spaced ? "\n" : "");
}

void report_add_host(struct grid *grid, const char *host, size_t columns)
{
    size_t size = strlen(host);
    if (size > columns && host[strspn(host, "0123456789.")])
        size = strcspn(host, ".");
    if (!size)
        grid_add(grid, "-");
    else if (size <= columns)
        grid_add(grid, "%.*s", (int)size, host);
    else
        grid_add(grid, "~%.*s", (int)columns - 1, host + size - columns + 1);
}
