#include "cli/metrics/stored.h"

#include <stdlib.h>

#include "analysis/memory.h"
#include "analysis/overview.h"
#include "base/clock.h"
#include "cli/live/figures.h"
#include "cli/metrics/text.h"
#include "ring/settings.h"

static void take_steps(struct live_rank *rank, const struct rank_overview *chosen)
{
    if (rank->last_step != chosen->last_step || chosen->process->has_no_clock)
        rank->last_step_end_ns = -1;
    rank->last_step = chosen->last_step;
    int64_t count = rank->recent_steps = chosen->typical_steps;
    if (!count)
        return;
    rank->median_step_ns = chosen->median_step_ns;
    rank->mean_step_ns = chosen->typical_ns / count;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        rank->phase_ns[i] = chosen->phase_ns[i] / count;
    for (size_t i = 0; i < PART_COUNT; i++)
        rank->part_ns[i] = chosen->part_ns[i] / count;
}

static void take_memory(struct live_rank *rank, const struct run_part *run,
                        const struct process *process)
{
    struct memory memory;
    memory_read(&memory, run->source, process, run->selection);
    rank->pool_count = MIN(memory.pool_count, LIVE_POOLS);
    for (size_t i = 0; i < rank->pool_count; i++) {
        const struct pool_memory *pool = &memory.pools[i];
        rank->pools[i] = (struct pool_totals){pool->id, .live_bytes = pool->end.bytes,
                                              .peak_bytes = pool->peak.bytes,
                                              .reserved_bytes = pool->reserved_bytes};
    }
    rank->rss_bytes = memory.counters.values[MEMORY_RSS];
    memory_free(&memory);
}

static void take_rank(struct live_rank *rank, const struct run_part *run,
                      const struct rank_overview *chosen)
{
    const struct process *process = chosen->process;
    static const _Atomic bool never_cut;
    figures_update(rank, run->source, process, &never_cut);
    figures_free(rank);
    take_steps(rank, chosen);
    take_memory(rank, run, process);
    for (size_t i = 1; i <= chosen->served_by; i++)
        rank->lost_events = saturating_add(rank->lost_events, process[i].lost_events);
    if (source_lacks_steps(run->source, process))
        rank->last_step = rank->last_step_end_ns = rank->recent_steps = -1;
    /* Another profiler's file does not tell. */
    if (run->source->imported_from && !rank->lost_events)
        rank->lost_events = -1;
}

static int write_metrics(const struct export_request *request, struct output *out,
                         struct error *err)
{
    const struct run_part *run = &request->run;
    char path[PATH_MAX];
    if (settings_absolute_path(run->name, path, err) < 0)
        return -1;
    struct overview overview;
    overview_make(&overview, run->source, run->selection);
    struct live_view view = {
        .judges = true,
        .has_begun = true,
        .attempt = (int64_t)run->source->attempt + 1,
        .ranks = xcalloc(overview.rank_count, sizeof *view.ranks),
        .rank_count = overview.rank_count,
        .findings = xcalloc(overview.findings.count, sizeof *view.findings),
        .finding_count = overview.findings.count,
    };
    for (size_t i = 0; i < view.rank_count; i++) {
        take_rank(&view.ranks[i], run, &overview.ranks[i]);
        view.world_size = MAX(view.world_size, overview.ranks[i].process->facts.world_size);
    }
    for (size_t i = 0; i < view.finding_count; i++)
        view.findings[i].finding = overview.findings.items[i];
    struct metrics_origin origin = {run->is_redacted ? run->name : path, NULL,
                                    clock_ns(CLOCK_REALTIME), source_attempt(run->source)->ended};
    metrics_text(&view, &origin, &out->pending);
    free(view.ranks);
    free(view.findings);
    overview_free(&overview);
    return 0;
}

const struct exporter metrics_exporter = {"prometheus", "each rank's figures, and the findings",
                                          write_metrics};
