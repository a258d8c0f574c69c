#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/ledger.h"
#include "cli/compat/systrace/converter.h"
#include "cli/compat/systrace/memory_bars.h"
#include "cli/compat/systrace/symbols.h"
#include "import/systrace/blocks.h"

static int by_stage(const void *left, const void *right)
{
    const struct block_entry *a = left, *b = right;
    return COMPARE(a->step, b->step) ?: COMPARE((a->stage ?: STAGE_COUNT), (b->stage ?: STAGE_COUNT)) ?: COMPARE(a->serial, b->serial);
}

static void add_block(struct memory_bars *bars, const struct blocks *blocks,
                      const struct block_entry *entry, struct symbols *symbols)
{
    struct systrace_frame frames[SYSTRACE_MAX_FRAMES];
    uint32_t names[SYSTRACE_MAX_FRAMES];
    struct buffer name = {0};
    size_t count = blocks_stack(blocks, entry->stack, frames);
    for (size_t i = 0; i < count; i++) {
        name.size = 0;
        symbols_name(symbols, &frames[i], &name);
        names[i] = table_add(&bars->names, buffer_text(&name));
    }
    memory_bars_add(bars, names, count, entry->bytes, entry->address);
    buffer_free(&name);
}

static void write_blocks(struct conversion *conversion, struct blocks *blocks, int64_t rank,
                         struct symbols *symbols)
{
    struct memory_bars bars = {&conversion->chart, rank};
    struct stage_totals totals = {0};
    blocks_put_in_order(blocks);
    if (blocks->count)
        qsort(blocks->entries, blocks->count, sizeof *blocks->entries, by_stage);
    for (size_t i = 0; i < blocks->count; i++) {
        const struct block_entry *entry = &blocks->entries[i];
        int64_t *sum = entry->is_free ? &totals.freed_bytes : &totals.allocated_bytes;
        *sum = saturating_add(*sum, entry->bytes);
        totals.held_bytes =
            saturating_add(totals.held_bytes, entry->is_free ? -entry->bytes : entry->bytes);
        if (!entry->is_free && selection_has_step(conversion->selection, entry->step))
            add_block(&bars, blocks, entry, symbols);
        if (i + 1 < blocks->count && entry[1].step == entry->step && entry[1].stage == entry->stage)
            continue;
        totals.step = entry->step;
        totals.stage = systrace_stage_name(entry->stage);
        memory_bars_end_stage(&bars, &totals);
        totals.allocated_bytes = totals.freed_bytes = 0;
    }
    memory_bars_finish(&bars);
}

/* Older releases start a new file every hour. */
static int by_process(const void *left, const void *right)
{
    const struct systrace_file *a = left, *b = right;
    return COMPARE(a->rank, b->rank) ?: COMPARE(a->pid, b->pid) ?: strcmp(a->path, b->path);
}

static int from_files(struct conversion *conversion, struct error *err)
{
    struct systrace_file *files = conversion->files.items, *end = files + conversion->files.count;
    struct symbols symbols = {0};
    struct blocks blocks = {0};
    int result = 0;
    qsort(files, conversion->files.count, sizeof *files, by_process);
    for (const struct systrace_file *file = files; result == 0 && file < end; file++) {
        result = blocks_read(&blocks, file->path, conversion->notes, err);
        bool rank_goes_on = file + 1 < end && file[1].rank == file->rank;
        if (result == 0 && rank_goes_on && file[1].pid == file->pid)
            continue;
        if (rank_goes_on)
            notes_add(conversion->notes, "Several processes have one rank, and their bars overlap. "
                                         "Name one file to see it alone.");
        write_blocks(conversion, &blocks, file->rank, &symbols);
        blocks_free(&blocks);
    }
    symbols_free(&symbols);
    return result;
}

/* A run has sums by step, stack and phase, and so a free counts where its block was allocated. */
struct folding {
    struct memory_bars bars;
    struct ledger ledger;
    struct pool_id pool;
    int64_t *live_bytes; /* by site, before this step */
    size_t capacity;
    int64_t held_bytes;
};

static void add_site(struct folding *folding, const struct site *site)
{
    uint32_t names[MAX_STACK_DEPTH + 1];
    size_t count = 0;
    struct buffer name = {0};
    struct frame frame;
    for (uint32_t stack = site->id.stack;
         count < COUNT_OF(names) && stacks_frame(&folding->ledger.stacks, stack, &frame);
         stack = frame.caller) {
        name.size = 0;
        if (frame.line)
            buffer_printf(&name, "%.*s@%.*s:%u", (int)frame.function.size, frame.function.data,
                          (int)frame.file.size, frame.file.data, frame.line);
        else
            buffer_printf(&name, "%.*s@%.*s", (int)frame.file.size, frame.file.data,
                          (int)frame.function.size, frame.function.data);
        names[count++] = table_add(&folding->bars.names, buffer_text(&name));
    }
    memory_bars_add(&folding->bars, names, count, site->allocated_bytes, 0);
    buffer_free(&name);
}

static void write_phase(struct folding *folding, enum phase phase, int64_t step, bool is_chosen)
{
    char name[16];
    bool is_theirs = !phase || converter_stage_of(phase);
    STRING_COPY(name,
                is_theirs ? systrace_stage_name(converter_stage_of(phase)) : phase_name(phase));
    for (char *letter = name; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    struct stage_totals totals = {MAX(step, 0), name};
    int64_t growth = 0;
    for (size_t i = 0; i < folding->ledger.site_count; i++) {
        const struct site *site = &folding->ledger.sites[i];
        if (site->id.phase != phase || !pool_id_equal(site->id.pool, folding->pool))
            continue;
        totals.allocated_bytes = saturating_add(totals.allocated_bytes, site->allocated_bytes);
        growth = saturating_add(growth, MAX(site->live_bytes, 0) - folding->live_bytes[i]);
        folding->live_bytes[i] = MAX(site->live_bytes, 0);
        if (is_chosen && site->allocated_bytes > 0)
            add_site(folding, site);
    }
    totals.freed_bytes = saturating_add(totals.allocated_bytes, -MAX(growth, -INT64_MAX));
    totals.held_bytes = folding->held_bytes = saturating_add(folding->held_bytes, growth);
    memory_bars_end_stage(&folding->bars, &totals);
}

/* A device's before the host's, and tensors before the driver's blocks that hold them. */
static bool choose_pool(struct source *source, const struct process *process, struct pool_id *pool)
{
    struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, process, &everything);
    int best = 0;
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind != EVENT_POOL || event.pool.allocated_bytes <= 0)
            continue;
        struct pool_id id = event.pool.id;
        int worth = 1 + (id.device.kind != DEVICE_CPU) * 4 + (id.kind == POOL_TENSOR) * 2 +
                    (id.kind == POOL_DRIVER);
        *pool = worth > best ? id : *pool;
        best = MAX(best, worth);
    }
    cursor->close(cursor);
    return best;
}

static void write_rank(struct conversion *conversion, const struct process *process,
                       struct cursor *cursor)
{
    char pool[80];
    struct folding folding = {{&conversion->chart, process->rank}};
    bool has_pool = choose_pool(conversion->source, process, &folding.pool);
    snprintf(pool, sizeof pool, "%s %s", device_label(folding.pool.device).text,
             pool_name(folding.pool.kind));
    folding.bars.pool = has_pool ? pool : NULL;
    if (!has_pool)
        notes_add(conversion->notes, "A rank that recorded no memory has only an empty bar.");
    for (struct event event; has_pool && cursor->next(cursor, &event);) {
        ledger_take(&folding.ledger, &event);
        if (event.kind != EVENT_STEP)
            continue;
        ARRAY_RESERVE(folding.live_bytes, folding.capacity, folding.ledger.site_count);
        /* What is outside every phase comes last. */
        for (int phase = 1; phase <= PHASE_COUNT; phase++)
            write_phase(&folding, phase % PHASE_COUNT, event.step,
                        selection_has_step(conversion->selection, event.step));
    }
    memory_bars_finish(&folding.bars);
    ledger_free(&folding.ledger);
    free(folding.live_bytes);
}

const struct converter memory_converter = {
    "convert_mem_to_flamegraph",
    "Write every rank's allocations by step, stage and stack, on an axis of bytes",
    "\"displayTimeUnit\":\"ns\",\"metadata\":{\"format\":\"FixedFlameGraph (Aggregated)\"}",
    "The run has no ranks.",
    SYSTRACE_MEMORY,
    .from_files = from_files,
    .from_rank = write_rank,
};
