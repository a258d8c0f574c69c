#include "export/sqlite/memory_rows.h"

#include <stdlib.h>

#include "analysis/holders.h"

static void cells_site(struct filling *filling, const struct ledger *ledger, struct site_id id)
{
    cells_pool(filling, id.pool);
    cell_stack(filling, id.stack);
    cell_place(filling, &ledger->stacks, id.stack);
    cell_string(filling, id.phase == PHASE_NONE ? NULL : phase_name(id.phase));
    cell_string(filling, use_name(site_use(&ledger->stacks, id)));
}

static void write_step(struct memory_rows *rows, struct filling *filling, int64_t step)
{
    const struct ledger *ledger = &rows->ledger;
    for (size_t i = 0; i < ledger->pool_count && row_begin_owned(filling, SQL_MEMORY_STEPS); i++) {
        const struct pool_totals *pool = &ledger->pools[i];
        cell_optional(filling, step);
        cells_pool(filling, pool->id);
        cell_integer(filling, pool->allocated_bytes);
        cell_integer(filling, pool->peak_bytes);
        cell_integer(filling, pool->live_bytes);
        cell_integer(filling, pool->live_blocks);
        cell_optional(filling, pool->reserved_bytes);
        row_end(filling);
    }
    for (size_t i = 0; i < rows->changed_count; i++) {
        const struct site *site = &ledger->sites[rows->changed[i]];
        rows->has_changed[rows->changed[i]] = false;
        row_begin_owned(filling, SQL_MEMORY_SITE_CHANGES);
        cell_optional(filling, step);
        cells_site(filling, ledger, site->id);
        cell_integer(filling, site->allocated_bytes);
        cell_integer(filling, site->allocated_blocks);
        cell_integer(filling, site->peak_bytes);
        cell_integer(filling, site->live_bytes);
        cell_integer(filling, site->live_blocks);
        row_end(filling);
    }
    rows->changed_count = 0;
}

static void note_change(struct memory_rows *rows, size_t site)
{
    ARRAY_RESERVE(rows->has_changed, rows->flag_capacity, site + 1);
    ARRAY_RESERVE(rows->changed, rows->changed_capacity, rows->changed_count + 1);
    if (!rows->has_changed[site])
        rows->changed[rows->changed_count++] = site;
    rows->has_changed[site] = true;
}

/* A life's tag is its operator's name, from 1. */
static void write_block(void *context, const struct life *life, const struct event *end)
{
    struct memory_rows *rows = context;
    struct filling *filling = rows->filling;
    if (!filling_takes(filling, life->step, life->time_ns, life->time_ns))
        return;
    row_begin_owned(filling, SQL_MEMORY_BLOCKS);
    cell_integer(filling, life->thread);
    cell_optional(filling, life->step);
    cells_pool(filling, life->block.pool);
    cell_integer(filling, (int64_t)life->block.address);
    cell_integer(filling, life->block.bytes);
    cells_interval(filling, life->time_ns, end ? end->time_ns : -1);
    cell_optional(filling, end ? end->step : NO_STEP);
    cell_text(filling, life->tag ? table_text(&rows->lives.calls.names, (uint32_t)life->tag - 1)
                                 : text_of(""));
    cell_stack(filling, life->block.stack);
    row_end(filling);
}

static void follow_blocks(struct memory_rows *rows, const struct event *event)
{
    struct block_lives *lives = &rows->lives;
    lives->on_end = write_block;
    lives->context = rows;
    struct life *life = block_lives_take(lives, event);
    if (life && event->kind == EVENT_ALLOCATE && lives->call && lives->call->outer != NO_SLOT)
        life->tag = (int64_t)lives->calls.open[lives->call->outer].name + 1;
}

void memory_rows_take(struct memory_rows *rows, const struct event *event)
{
    struct filling *filling = rows->filling;
    if (filling->tables[SQL_MEMORY_BLOCKS])
        follow_blocks(rows, event);
    if (!filling->tables[SQL_MEMORY_STEPS] && !filling->tables[SQL_MEMORY_SITE_CHANGES])
        return;
    size_t index = ledger_take(&rows->ledger, event);
    if (event->kind == EVENT_SITE && filling->tables[SQL_MEMORY_SITE_CHANGES])
        note_change(rows, index);
    else if (event->kind == EVENT_STEP && filling_takes_step(filling, event))
        write_step(rows, filling, event->step);
}

void memory_rows_finish(struct memory_rows *rows)
{
    block_lives_finish(&rows->lives);
    ledger_free(&rows->ledger);
    free(rows->has_changed);
    free(rows->changed);
}

struct site_totals {
    int64_t peak_bytes, live_bytes, live_blocks;
};

static void write_sites(struct filling *filling, const struct memory *memory)
{
    const struct ledger *ledger = &memory->ledger;
    struct site_totals *sites = xcalloc(ledger->site_count + 1, sizeof *sites);
    for (size_t i = 0; i < memory->pool_count; i++) {
        const struct holdings *peak = &memory->pools[i].peak, *end = &memory->pools[i].end;
        for (size_t at = 0; at < peak->count; at++)
            sites[peak->items[at].site].peak_bytes = peak->items[at].bytes;
        for (size_t at = 0; at < end->count; at++) {
            sites[end->items[at].site].live_bytes = end->items[at].bytes;
            sites[end->items[at].site].live_blocks = end->items[at].blocks;
        }
    }
    for (size_t i = 0; i < ledger->site_count; i++) {
        if (!sites[i].peak_bytes && !sites[i].live_bytes)
            continue;
        row_begin_owned(filling, SQL_MEMORY_SITES);
        cells_site(filling, ledger, ledger->sites[i].id);
        cell_integer(filling, sites[i].peak_bytes);
        cell_integer(filling, sites[i].live_bytes);
        cell_integer(filling, sites[i].live_blocks);
        row_end(filling);
    }
    free(sites);
}

void memory_rows_of_totals(void *context, const struct memory *memory)
{
    struct filling *filling = context;
    if (memory->process->role != ROLE_RANK)
        return;
    filling->process = memory->process;
    for (size_t i = 0; i < memory->pool_count && row_begin_owned(filling, SQL_MEMORY_POOLS); i++) {
        const struct pool_memory *pool = &memory->pools[i];
        cells_pool(filling, pool->id);
        cell_integer(filling, pool->peak.bytes);
        cell_optional(filling, pool->peak.step);
        cell_integer(filling, pool->end.bytes);
        cell_integer(filling, pool->live_blocks);
        cell_optional(filling, pool->end.step);
        cell_optional(filling, pool->reserved_bytes);
        row_end(filling);
    }
    if (filling->tables[SQL_MEMORY_SITES])
        write_sites(filling, memory);
}
