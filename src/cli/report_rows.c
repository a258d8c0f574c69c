#include "cli/report_rows.h"

#include <stdlib.h>

#include "cli/report_ranks.h"

#define CULPRITS_SHOWN 3

struct busy_rank {
    const struct rank_overview *rank;
    double ns;
};

/* Its step without the waits for other ranks. A host does not see those of its device. */
static double busy_ns(const struct overview *overview, const struct rank_overview *rank)
{
    const struct member_pace *pace = report_pace_of(overview, rank->process);
    if (pace && overview->speed.pace.is_on_devices)
        return ((double)pace->ns - (double)pace->parts[ACTIVITY_COLLECTIVE_WAIT].ns) /
               (double)pace->steps;
    if (rank->typical_ns <= 0)
        return 0;
    double waiting = (double)rank->part_ns[ACTIVITY_COLLECTIVE_WAIT] / (double)rank->typical_ns;
    return (1 - waiting) * (double)rank->median_step_ns;
}

static int by_work(const void *left, const void *right)
{
    const struct busy_rank *a = left, *b = right;
    return COMPARE(b->ns, a->ns) ?: COMPARE(a->rank, b->rank);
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
    struct busy_rank *order = xcalloc(all, sizeof *order);
    for (size_t i = 0; i < all; i++)
        order[i] = (struct busy_rank){rows.ranks[i], busy_ns(overview, rows.ranks[i])};
    qsort(order, all, sizeof *order, by_work);
    rows.count = 0;
    for (size_t i = 0; i < all; i++)
        if (i == all / 2 || (layout.ranks > 1 && (i == 0 || i == all - 1)) ||
            is_culprit(&overview->findings, order[i].rank->process->rank))
            rows.ranks[rows.count++] = order[i].rank;
    free(order);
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
