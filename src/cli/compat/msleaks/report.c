#include "cli/compat/msleaks/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/holders.h"
#include "analysis/out_of_memory.h"
#include "base/escape.h"
#include "base/grid.h"

#define BYTES_PER_MB (1024.0 * 1024.0)
#define LINES_PER_WASTE 10

struct report {
    const struct msleaks_options *options;
    const struct memory *memory;
    const struct block_survey *survey;
    struct home_device home;
    struct buffer *out;
};

static bool is_shown(const struct report *report, struct pool_id pool)
{
    return msleaks_wants_device(&report->options->dump, report->home,
                                home_device_number(report->home, pool));
}

static struct label device_name(const struct report *report, struct pool_id pool)
{
    int64_t number = home_device_number(report->home, pool);
    struct label label = {"cpu"};
    if (number >= 0)
        snprintf(label.text, sizeof label.text, "%" PRId64, number);
    return label;
}

static const char *pool_title(const struct report *report, struct pool_id pool)
{
    static const char *const titles[POOL_COUNT] = {"Pytorch Caching memory pool",
                                                   "Pytorch Workspace memory pool", "HAL memory",
                                                   "host memory", "ATB memory pool"};
    const char *name = msleaks_pool_name(report->memory->process, pool.kind);
    return strcmp(name, "MINDSPORE") == 0 ? "Mindspore memory pool" : titles[pool.kind];
}

static bool is_listed(const struct report *report, const struct leaked_block *block,
                      struct pool_id pool)
{
    return pool_id_equal(block->block.pool, pool) &&
           selection_has_step(&report->options->selection, block->step);
}

/* msLeaks stops at addresses. The lines are what one needs to mend a leak. */
static void add_leaking_lines(const struct report *report, const struct pool_memory *pool)
{
    const struct leaked_blocks *leaked = &report->survey->leaked;
    struct table lines = {0};
    struct buffer where = {0};
    for (size_t i = 0; i < pool->leak_count; i++) {
        const struct leak *leak = &pool->leaks[i];
        table_add(&lines, text_of(leak->where));
        escape_for_terminal(report->out, text_of(*leak->where ? leak->where : NO_PYTHON_STACK));
        buffer_printf(report->out,
                      " leaks %s a step since step %" PRId64 ", %s by step %" PRId64 ".\n",
                      bytes_label((int64_t)(leak->bytes_per_step + 0.5)).text, leak->first_step,
                      bytes_label(leak->bytes).text, leak->last_step);
    }
    for (size_t i = 0; i < leaked->count; i++) {
        size_t known = lines.count;
        where.size = 0;
        stacks_where(&report->memory->ledger.stacks, leaked->items[i].block.stack, &where);
        if (!is_listed(report, &leaked->items[i], pool->id) ||
            table_add(&lines, text_of(buffer_string(&where))) < known)
            continue;
        escape_for_terminal(report->out,
                            where.size ? buffer_text(&where) : text_of(NO_PYTHON_STACK));
        buffer_printf(report->out,
                      " keeps more with each step. After only %" PRId64
                      " steps, that could still be a cache that fills.\n",
                      leaked->steps);
    }
    table_free(&lines);
    buffer_free(&where);
}

/* Whether the pool leaks. */
static bool add_pool_leaks(const struct report *report, const struct pool_memory *pool)
{
    const struct leaked_blocks *leaked = &report->survey->leaked;
    struct buffer list = {0};
    int64_t count = 0, bytes = 0;
    for (const struct leaked_block *at = leaked->items; at < leaked->items + leaked->count; at++) {
        if (!is_listed(report, at, pool->id))
            continue;
        buffer_printf(&list,
                      "Direct %s leak of %f Mb(s) at 0x%" PRIx64 " in kernel_%" PRId64
                      " at step %" PRId64 ".\n",
                      pool_title(report, pool->id), (double)at->block.bytes / BYTES_PER_MB,
                      at->block.address, at->call, at->step);
        count++;
        bytes = saturating_add(bytes, at->block.bytes);
    }
    if (!count && !pool->leak_count)
        return false;
    buffer_printf(report->out, "====== ERROR: Detected memory leaks on device %s ======\n",
                  device_name(report, pool->id).text);
    if (count)
        buffer_printf(report->out,
                      "%s====== SUMMARY: %g Mb(s) leaked in %" PRId64 " allocation(s) ======\n",
                      buffer_string(&list), (double)bytes / BYTES_PER_MB, count);
    else
        buffer_add_string(report->out, "None of the leaked blocks is from the recorded steps.\n");
    add_leaking_lines(report, pool);
    buffer_free(&list);
    return true;
}

static void add_leaks(const struct report *report)
{
    const struct memory *memory = report->memory;
    const struct leaked_blocks *leaked = &report->survey->leaked;
    bool leaks = false;
    for (size_t i = 0; i < memory->pool_count; i++)
        if (is_shown(report, memory->pools[i].id))
            leaks |= add_pool_leaks(report, &memory->pools[i]);
    const char *obstacle = !memory->pool_count                ? "no memory was recorded"
                           : !memory->can_judge_leaks         ? "the job has no steps"
                           : leaked->steps < STEPS_FOR_A_LEAK ? "that takes three finished steps"
                                                              : NULL;
    if (!leaks && obstacle)
        buffer_printf(report->out,
                      "====== Leaks on device %" PRId64 " cannot be judged: %s ======\n",
                      report->home.number, obstacle);
    else if (!leaks)
        buffer_printf(report->out,
                      "====== No leak found on device %" PRId64 " in %s steps ======\n",
                      report->home.number, count_label(leaked->steps).text);
    if (leaked->kept_blocks)
        buffer_printf(report->out,
                      "Kept past a later step, but without a leak's steady growth: %s in %s "
                      "block%s.\n",
                      bytes_label(leaked->kept_bytes).text, count_label(leaked->kept_blocks).text,
                      plural(leaked->kept_blocks));
}

static void add_swing(const struct report *report, const char *name, struct swing swing)
{
    buffer_printf(report->out, "%s\t%-25.4f%-25.4f%" PRId64 "\n", name,
                  100.0 * (double)swing.lowest_bytes / (double)swing.peak_bytes,
                  (double)swing.lowest_bytes / BYTES_PER_MB, swing.step);
}

static void add_gaps(const struct report *report)
{
    for (size_t i = 0; i < report->survey->swing_count; i++) {
        const struct pool_swing *pool = &report->survey->swings[i];
        if (!pool->widest.peak_bytes || pool->pool.kind == POOL_DRIVER ||
            !is_shown(report, pool->pool))
            continue;
        buffer_printf(report->out, "======= %s Gap Analysis of Device %s =======\n\t%-25s%-25s%s\n",
                      pool_title(report, pool->pool), device_name(report, pool->pool).text,
                      "MinAlloc/MaxAlloc(%)", "MinAllocMem(MB)", "StepId");
        add_swing(report, "MinGap", pool->widest);
        add_swing(report, "MaxGap", pool->narrowest);
    }
}

static void add_parts(const struct report *report, const struct pool_memory *pool)
{
    struct holders peak;
    struct grid grid = {"lr"};
    buffer_printf(report->out, "====== %s of device %s at its peak: %s ======\n",
                  pool_title(report, pool->id), device_name(report, pool->id).text,
                  bytes_label(pool->peak.bytes).text);
    holders_by_module(&peak, &report->memory->ledger, &pool->peak);
    for (int use = 0; pool->id.kind == POOL_TENSOR && use < USE_COUNT; use++) {
        grid_add(&grid, "%s", use_name(use));
        grid_add(&grid, "%s", bytes_label(peak.bytes_by_use[use]).text);
    }
    for (size_t i = 0; pool->id.kind == POOL_DRIVER && i < peak.count; i++) {
        grid_add_text(&grid, peak.lines[i].where);
        grid_add(&grid, "%s", bytes_label(peak.lines[i].bytes).text);
    }
    grid_finish(&grid, report->out);
    holders_free(&peak);
}

static void add_wastes(const struct report *report)
{
    const struct block_survey *survey = report->survey;
    struct grid grid = {"lrrrl"};
    static const char *const titles[] = {"kind", "blocks", "largest", "calls", "where"};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        grid_add(&grid, "%s", titles[i]);
    int64_t shown = 0, hidden = 0;
    for (enum waste waste = 0; waste < WASTE_COUNT; waste++) {
        int64_t lines = 0;
        for (size_t i = 0; i < survey->line_count; i++) {
            const struct wasting_line *line = &survey->lines[i];
            if (line->waste != waste || !is_shown(report, line->pool) || lines++ >= LINES_PER_WASTE)
                continue;
            grid_add(&grid, "%s", waste_name(waste));
            grid_add(&grid, "%s", count_label(line->blocks).text);
            grid_add(&grid, "%s", bytes_label(line->largest_bytes).text);
            grid_add(&grid, "%s", count_label(line->longest_calls).text);
            grid_add(&grid, "%s", line->where);
        }
        shown += MIN(lines, LINES_PER_WASTE);
        hidden += MAX(lines - LINES_PER_WASTE, 0);
    }
    buffer_printf(report->out, "====== %s memory on device %" PRId64 " ======\n",
                  shown ? "Inefficient" : "No inefficient", report->home.number);
    if (shown)
        grid_finish(&grid, report->out);
    else
        buffer_free(&grid.cells);
    if (hidden)
        buffer_printf(report->out, "%s more line%s waste%s less. The dump marks every block.\n",
                      count_label(hidden).text, plural(hidden), hidden == 1 ? "s" : "");
}

static void add_failure(const struct report *report)
{
    const struct memory *memory = report->memory;
    const struct failed_allocation *failure = &memory->failure;
    if (!failure->count) {
        buffer_printf(report->out, "====== No allocation failed on device %" PRId64 " ======\n",
                      report->home.number);
        return;
    }
    struct buffer where = {0};
    stacks_where(&memory->ledger.stacks, failure->request.stack, &where);
    buffer_printf(report->out, "====== %s: Out of memory on device %s ======\nA request for %s%s",
                  failure->recovered ? "WARNING" : "ERROR",
                  device_name(report, failure->request.pool).text,
                  bytes_label(failure->request.bytes).text, where.size ? " from " : "");
    escape_for_terminal(report->out, buffer_text(&where));
    buffer_printf(report->out, " failed (%s)%s. %s was held%s\n", out_of_memory_cause(memory),
                  failure->recovered ? ", and the job went on" : "",
                  bytes_label(failure->holders.bytes).text, failure->holders.count ? ":" : ".");
    struct holders holders;
    struct grid grid = {"rrl"};
    holders_make(&holders, &memory->ledger, &failure->holders);
    for (size_t i = 0; i < MIN(holders.count, (size_t)report->options->dump.oom_blocks); i++) {
        const struct holder *line = &holders.lines[i];
        grid_add(&grid, "%s", bytes_label(line->bytes).text);
        grid_add(&grid, "%s block%s", count_label(line->blocks).text, plural(line->blocks));
        grid_add_text(&grid, line->where);
    }
    grid_finish(&grid, report->out);
    holders_free(&holders);
    buffer_free(&where);
}

void msleaks_report(const struct msleaks_options *options, const struct memory *memory,
                    const struct block_survey *survey, struct buffer *out)
{
    struct report report = {options, memory, survey, home_device_of(memory->process), out};
    if (options->finds_leaks) {
        add_leaks(&report);
        add_gaps(&report);
    }
    for (size_t i = 0; options->dump.owners && i < memory->pool_count; i++)
        if (is_shown(&report, memory->pools[i].id))
            add_parts(&report, &memory->pools[i]);
    if (options->dump.wastes && survey->has_accesses)
        add_wastes(&report);
    if (options->dump.oom_blocks)
        add_failure(&report);
}
