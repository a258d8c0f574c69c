#include "cli/memory_text.h"

#include <inttypes.h>

#include "analysis/growth.h"
#include "analysis/holders.h"
#include "analysis/memory_survey.h"
#include "base/grid.h"
#include "cli/findings.h"
#include "model/small_totals.h"

#define STEP_COLUMNS 7
#define RANKS_SHOWN 8
#define SERVANTS_SHOWN 8
/* A frame inside a library is shown from one twentieth of the pool. */
#define LIBRARY_FRAME_SHARE 20

struct page {
    struct buffer pools;
    struct grid processes;
    size_t holders_shown, ranks, servants, left_out;
    bool has_steps, shows_folded;
    int64_t steps; /* the most of any pool */
};

static struct label optional_bytes(int64_t bytes)
{
    return bytes < 0 ? (struct label){"-"} : bytes_label(bytes);
}

static void write_steps(const struct pool_memory *pool, struct buffer *out)
{
    static const char alignments[STEP_COLUMNS + 2] = "lrrrrrrr";
    static const char *const rows[] = {"step", "peak", "live", "reserved"};
    size_t columns = MIN(pool->point_count, STEP_COLUMNS);
    char used[sizeof alignments];
    text_copy(used, columns + 2, text_of(alignments));
    struct grid grid = {used};
    for (size_t row = 0; columns && row < COUNT_OF(rows) - (pool->reserved_bytes < 0); row++) {
        grid_add(&grid, "  %s", rows[row]);
        for (size_t i = 0; i < columns; i++) {
            const struct memory_point *at =
                &pool->points[(pool->point_count - 1) * i / MAX(columns - 1, 1)];
            const int64_t values[] = {at->step, at->peak_bytes, at->live_bytes, at->reserved_bytes};
            grid_add(&grid, "%s",
                     row ? optional_bytes(values[row]).text : count_label(values[0]).text);
        }
    }
    grid_finish(&grid, out);
}

static void add_holder(struct grid *grid, const struct holder *holder, const char *prefix,
                       int64_t all_bytes)
{
    struct buffer where = {0};
    buffer_add_string(&where, prefix);
    buffer_add(&where, holder->where.data, holder->where.size);
    grid_add(grid, "    %s", bytes_label(holder->bytes).text);
    grid_add(grid, "%s", share_label(holder->bytes, all_bytes).text);
    grid_add_text(grid, buffer_text(&where));
    buffer_free(&where);
}

static void add_library_frames(const struct page *page, struct grid *grid,
                               const struct ledger *ledger, const struct holdings *holdings,
                               const struct holder *line)
{
    int64_t least_bytes = holdings->bytes / LIBRARY_FRAME_SHARE;
    if (line->bytes < least_bytes)
        return;
    struct holders frames;
    holders_within(&frames, ledger, holdings, line->where);
    for (size_t i = 0; i < MIN(frames.count, page->holders_shown); i++)
        if (frames.lines[i].bytes >= least_bytes)
            add_holder(grid, &frames.lines[i], "  of which in ", holdings->bytes);
    holders_free(&frames);
}

static void write_holders(struct page *page, const char *moment, const struct ledger *ledger,
                          const struct holdings *holdings, bool with_uses)
{
    static const char *const uses[USE_COUNT] = {"weights", "gradients", "optimizer state",
                                                "activations", "other"};
    struct holders holders;
    holders_make(&holders, ledger, holdings);
    buffer_printf(&page->pools, "\n  %s, %s", moment, bytes_label(holdings->bytes).text);
    if (holdings->step != NO_STEP)
        buffer_printf(&page->pools, " (step %" PRId64 ")", holdings->step);
    for (int use = 0, written = 0; with_uses && use < USE_COUNT; use++)
        if (holders.bytes_by_use[use])
            buffer_printf(&page->pools, "%s %s %s", written++ ? "," : ":", uses[use],
                          bytes_label(holders.bytes_by_use[use]).text);
    buffer_add_string(&page->pools, "\n");
    struct grid grid = {"rrl"};
    for (size_t i = 0; i < MIN(holders.count, page->holders_shown); i++) {
        page->shows_folded |= text_equal(holders.lines[i].where, text_of(SMALL_BLOCKS_LABEL));
        add_holder(&grid, &holders.lines[i], "", holdings->bytes);
        add_library_frames(page, &grid, ledger, holdings, &holders.lines[i]);
    }
    grid_finish(&grid, &page->pools);
    holders_free(&holders);
}

static void write_modules(const struct ledger *ledger, const struct holdings *holdings,
                          struct buffer *out)
{
    struct holders modules;
    holders_by_module(&modules, ledger, holdings);
    for (size_t i = 0; i < modules.count; i++)
        buffer_printf(out, "%s%.*s %s%s",
                      i ? ", " : "  By module: ", (int)modules.lines[i].where.size,
                      modules.lines[i].where.data, bytes_label(modules.lines[i].bytes).text,
                      i + 1 < modules.count ? "" : "\n");
    holders_free(&modules);
}

static const char *remark_on(const struct pool_memory *pool)
{
    static const char *const remarks[POOL_COUNT] = {
        [POOL_DRIVER] = " (it includes what the other pools reserve)",
        [POOL_HEAP] = " (estimated from samples)",
        [POOL_ATB] = " (within memory that the framework has given to ATB)",
    };
    if (remarks[pool->id.kind])
        return remarks[pool->id.kind];
    return pool->id.device.kind == DEVICE_CPU && pool->reserved_bytes < 0
               ? " (it reserves no more than it allocates)"
               : "";
}

/* A model that runs has weights, and its optimizer keeps only a few copies of them. */
static bool seems_to_lack_weights(const struct ledger *ledger, const struct holdings *peak)
{
    struct holders holders;
    holders_make(&holders, ledger, peak);
    const int64_t *uses = holders.bytes_by_use;
    bool lacks = uses[USE_WEIGHTS] ? uses[USE_WEIGHTS] < uses[USE_OPTIMIZER_STATE] / 8
                                   : uses[USE_ACTIVATIONS] > 0;
    holders_free(&holders);
    return lacks;
}

static void write_pool(struct page *page, const struct memory *memory,
                       const struct pool_memory *pool)
{
    buffer_printf(&page->pools, "Rank %" PRId64 ", %s, %s pool%s\n", memory->process->rank,
                  device_label(pool->id.device).text, pool_name(pool->id.kind), remark_on(pool));
    write_steps(pool, &page->pools);
    if (!pool->point_count && pool->reserved_bytes >= 0)
        buffer_printf(&page->pools, "  reserved  %s\n", bytes_label(pool->reserved_bytes).text);
    bool with_uses = pool->id.kind == POOL_TENSOR && !memory->lacks_steps;
    write_holders(page, "At the peak", &memory->ledger, &pool->peak, with_uses);
    write_holders(page, "At the end", &memory->ledger, &pool->end, with_uses);
    if (with_uses && pool->id.device.kind == DEVICE_CPU && !memory->is_imported &&
        seems_to_lack_weights(&memory->ledger, &pool->peak))
        buffer_add_string(&page->pools,
                          "\n  Weights that are mapped from a file, as safetensors are, "
                          "are not in this pool.\n");
    if (pool->id.kind == POOL_DRIVER)
        write_modules(&memory->ledger, &pool->end, &page->pools);
    buffer_add_string(&page->pools, "\n");
}

static void write_process(struct grid *grid, const struct memory *memory)
{
    static const char *const headings[] = {
        "process", "RSS", "peak RSS", "PSS", "outside tensors", "its steady growth"};
    bool is_first = !grid->cells.size;
    for (size_t i = 0; is_first && i < COUNT_OF(headings); i++)
        grid_add(grid, "%s", headings[i]);
    const struct process *process = memory->process;
    const int64_t *values = memory->counters.values;
    if (process->role == ROLE_RANK)
        grid_add(grid, "rank %" PRId64 " (pid %" PRId64 ")", process->rank, process->id.pid);
    else
        grid_add(grid, "%s%s", process->rank < 0 ? "" : "  ", memory_servant_label(process).text);
    const int64_t cells[] = {values[MEMORY_RSS], memory->counters.peak_rss_bytes,
                             values[MEMORY_PSS], values[MEMORY_OUTSIDE_TENSORS],
                             memory->outside.bytes ? memory->outside.bytes : -1};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        grid_add(grid, "%s", optional_bytes(cells[i]).text);
}

static void add_to_page(void *context, const struct memory *memory)
{
    struct page *page = context;
    bool is_rank = memory->process->role == ROLE_RANK;
    page->ranks += is_rank;
    page->has_steps |= memory->pool_count && !memory->lacks_steps;
    page->steps = MAX(page->steps, memory->pool_count ? memory->steps : 0);
    page->servants = is_rank ? 0 : page->servants + 1;
    if ((page->ranks > RANKS_SHOWN || page->servants > SERVANTS_SHOWN) && !memory->outside.bytes) {
        page->left_out++;
        return;
    }
    for (size_t i = 0; is_rank && i < memory->pool_count; i++)
        write_pool(page, memory, &memory->pools[i]);
    if (!memory->is_imported || memory->counters.values[MEMORY_RSS] >= 0)
        write_process(&page->processes, memory);
}

static void write_verdict(const struct page *page, struct buffer *out)
{
    if (!page->pools.size)
        buffer_add_string(out, "No tensor memory was recorded.\n\n");
    else if (!page->has_steps)
        buffer_add_string(out,
                          "No fatal lack of memory was found. Leaks cannot be judged without "
                          "steps: 'steptrace compare' shows what grew between two recordings.\n\n");
    else if (page->steps < RISES_NEEDED)
        buffer_printf(out,
                      "No fatal lack of memory was found. Leaks cannot be judged from %" PRId64
                      " step%s.\n\n",
                      page->steps, plural(page->steps));
    else
        buffer_add_string(out, "No leak or fatal lack of memory was found.\n\n");
}

void memory_as_text(struct reading *reading, size_t holders, struct findings *findings,
                    struct buffer *out)
{
    struct page page = {.processes = {"lrrrrr"}, .holders_shown = holders};
    memory_survey(reading->source, &reading->selection, findings, add_to_page, &page);
    findings_as_text(findings, out);
    if (!findings->count)
        write_verdict(&page, out);
    buffer_add(out, page.pools.data, page.pools.size);
    buffer_free(&page.pools);
    grid_finish(&page.processes, out);
    if (page.left_out)
        buffer_printf(out, "... and %zu more processes: --json has all.\n", page.left_out);
    if (page.shows_folded)
        notes_add(&reading->source->notes,
                  "The job made so many tensors of up to %s that they were counted together, "
                  "without stacks, as \"other\". Steps with operators have their lines.",
                  bytes_label(SMALL_BLOCK_BYTES).text);
    reading_notes_as_text(reading->source, out);
}
