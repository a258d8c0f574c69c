#include "cli/live/summary_text.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/grid.h"
#include "base/median.h"
#include "cli/report_ending.h"
#include "cli/report_rows.h"

/* The table's other columns take about so much, and the phases so much more. */
#define FIXED_COLUMNS 62
#define PHASE_COLUMNS 38
#define NARROWEST_HOST 8

/* The peak of its last step, on its fullest device. -1 if no tensors are recorded. */
static int64_t tensor_bytes(const struct live_rank *rank)
{
    int64_t bytes = -1;
    bool is_on_device = false;
    for (const struct pool_totals *pool = rank->pools; pool < rank->pools + rank->pool_count;
         pool++) {
        bool is_device = pool->id.device.kind != DEVICE_CPU;
        if (pool->id.kind != POOL_TENSOR || is_device < is_on_device)
            continue;
        bytes = is_device > is_on_device ? pool->peak_bytes : MAX(bytes, pool->peak_bytes);
        is_on_device = is_device;
    }
    return bytes;
}

static struct label memory_label(int64_t bytes)
{
    return bytes < 0 ? (struct label){"-"} : bytes_label(bytes);
}

static void add_states(const struct live_view *view, struct buffer *out)
{
    int64_t counts[LIVE_STATE_COUNT] = {0}, missing = view->world_size - (int64_t)view->rank_count;
    for (size_t i = 0; i < view->rank_count; i++)
        counts[view->ranks[i].state]++;
    bool is_first = true;
    for (int state = 0; state < LIVE_STATE_COUNT; state++) {
        if (!counts[state])
            continue;
        buffer_printf(out, "%s%s ", is_first ? "" : ", ", count_label(counts[state]).text);
        if (is_first)
            buffer_printf(out, "rank%s ", plural(counts[state]));
        buffer_add_string(out, live_state_name(state));
        is_first = false;
    }
    if (missing > 0)
        buffer_printf(out, ", %s without a record", count_label(missing).text);
}

void summary_of_view(const struct live_view *view, struct buffer *out)
{
    if (!view->rank_count)
        return buffer_add_string(out, view->is_over ? "No rank was traced." : "No rank yet.");
    struct median step_ns = {0};
    int64_t last_step = -1, tensors = -1, rss = -1, lost = 0;
    for (const struct live_rank *rank = view->ranks; rank < view->ranks + view->rank_count;
         rank++) {
        if (rank->recent_steps)
            median_add(&step_ns, rank->median_step_ns);
        last_step = MAX(last_step, rank->last_step);
        tensors = MAX(tensors, tensor_bytes(rank));
        rss = MAX(rss, rank->rss_bytes);
        lost = saturating_add(lost, rank->lost_events);
    }
    if (last_step >= 0)
        buffer_printf(out, "Step %s; %s a step; ", count_label(last_step).text,
                      duration_label(median_value(&step_ns)).text);
    median_free(&step_ns);
    add_states(view, out);
    if (tensors >= 0 || rss >= 0)
        buffer_printf(out, "; %s up to %s", tensors >= 0 ? "tensors" : "RSS",
                      bytes_label(tensors >= 0 ? tensors : rss).text);
    if (lost)
        buffer_printf(out, "; %s event%s lost", count_label(lost).text, plural(lost));
    buffer_add_string(out, ".");
}

void summary_of_attempt(const struct live_view *view, struct buffer *out)
{
    if (view->attempt > 1 || view->has_successor)
        buffer_printf(out, "Attempt %" PRId64 " ", view->attempt);
    else
        buffer_add_string(out, "The job ");
    if (view->is_over)
        report_ending(&view->span, out);
    else
        buffer_printf(out, "has run for %s.",
                      duration_label(view->span.end_ns - view->span.begin_ns).text);
}

struct ranked {
    const struct live_rank *rank;
    size_t blame; /* higher for a worse finding */
};

static int64_t own_ns(const struct live_rank *rank)
{
    return rank->recent_steps ? rank->mean_step_ns - rank->part_ns[ACTIVITY_COLLECTIVE_WAIT] : -1;
}

static int by_concern(const void *left, const void *right)
{
    static const int concerns[LIVE_STATE_COUNT] = {[LIVE_FAILED] = 5,
                                                   [LIVE_SILENT] = 4,
                                                   [LIVE_STALLED] = 3,
                                                   [LIVE_STARTING] = 2,
                                                   [LIVE_RUNNING] = 1};
    const struct ranked *a = left, *b = right;
    return COMPARE(b->blame, a->blame)
               ?: COMPARE(concerns[b->rank->state], concerns[a->rank->state])
               ?: COMPARE(own_ns(b->rank), own_ns(a->rank))
               ?: COMPARE(a->rank->rank, b->rank->rank);
}

static struct ranked *order_ranks(const struct live_view *view, bool worst_first)
{
    struct ranked *order = xcalloc(view->rank_count, sizeof *order);
    for (size_t i = 0; i < view->rank_count; i++) {
        order[i].rank = &view->ranks[i];
        for (size_t f = 0; f < view->finding_count && !order[i].blame; f++)
            if (!view->findings[f].finding.resolved &&
                number_set_has(&view->findings[f].finding.ranks, view->ranks[i].rank))
                order[i].blame = view->finding_count - f;
    }
    if (worst_first)
        qsort(order, view->rank_count, sizeof *order, by_concern);
    return order;
}

static const enum phase phases[] = {PHASE_LOADER, PHASE_FORWARD, PHASE_BACKWARD, PHASE_OPTIMIZER};

static void add_row(struct grid *grid, struct ranked ranked, size_t host_columns, bool has_phases)
{
    const struct live_rank *rank = ranked.rank;
    grid_add(grid, "%s%" PRId64, ranked.blame ? "*" : "", rank->rank);
    report_add_host(grid, rank->host, host_columns);
    grid_add(grid, "%s", live_state_name(rank->state));
    grid_add(grid, "%s", rank->last_step < 0 ? "-" : count_label(rank->last_step).text);
    grid_add(grid, "%s", duration_label(rank->median_step_ns).text);
    grid_add(grid, "%s",
             share_label(rank->part_ns[ACTIVITY_COLLECTIVE_WAIT], rank->mean_step_ns).text);
    grid_add(grid, "%s", memory_label(tensor_bytes(rank)).text);
    grid_add(grid, "%s", memory_label(rank->rss_bytes).text);
    for (size_t i = 0; has_phases && i < COUNT_OF(phases); i++)
        grid_add(grid, "%s", share_label(rank->phase_ns[phases[i]], rank->mean_step_ns).text);
    if (has_phases)
        grid_add(grid, "%s", *rank->device ? rank->device : "-");
}

void summary_of_ranks(const struct live_view *view, size_t rows, size_t columns, struct buffer *out)
{
    static const char *const headings[] = {"rank",   "host",  "state",   "step",
                                           "median", "waits", "tensors", "RSS"};
    bool all_fit = view->rank_count < rows;
    if (!view->rank_count || (!all_fit && rows < 3))
        return;
    bool has_phases = columns >= FIXED_COLUMNS + PHASE_COLUMNS + 2 * NARROWEST_HOST + 4;
    size_t taken = FIXED_COLUMNS + (has_phases ? PHASE_COLUMNS + NARROWEST_HOST : 0);
    size_t shown = all_fit ? view->rank_count : rows - 2;
    struct grid grid = {has_phases ? "rllrrrrrrrrrl" : "rllrrrrr"};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    for (size_t i = 0; has_phases && i <= COUNT_OF(phases); i++)
        grid_add(&grid, "%s", i < COUNT_OF(phases) ? phase_name(phases[i]) : "device");
    struct ranked *order = order_ranks(view, !all_fit);
    for (size_t i = 0; i < shown; i++)
        add_row(&grid, order[i], MAX(columns, taken + NARROWEST_HOST) - taken, has_phases);
    grid_finish(&grid, out);
    free(order);
    if (!all_fit)
        buffer_printf(out, "... and %s more. Culprits come first, then those that work longest.\n",
                      count_label((int64_t)(view->rank_count - shown)).text);
}
