#include <stdlib.h>

#include "analysis/holders.h"
#include "export/page/sections.h"

#define RANKS_DRAWN 4
#define MOST_POINTS 256

struct candidate {
    struct memory memory;
    size_t finding;
    int64_t peak_bytes;
};

static bool comes_before(const struct candidate *a, const struct candidate *b)
{
    return a->finding != b->finding ? a->finding < b->finding : a->peak_bytes > b->peak_bytes;
}

/* Fills `best`, which has room for one more than is drawn. Gives how many ranks have pools. */
static size_t choose_ranks(const struct page_run *run, struct candidate *best)
{
    const struct overview *overview = run->overview;
    size_t seen = 0;
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct process *process = overview->ranks[i].process;
        if (!selection_has_rank(run->part.selection, process->rank))
            continue;
        struct candidate next = {.finding =
                                     page_first_finding(&overview->findings, process->rank, true)};
        memory_read(&next.memory, run->part.source, process, run->part.selection);
        for (size_t pool = 0; pool < next.memory.pool_count; pool++)
            next.peak_bytes = MAX(next.peak_bytes, next.memory.pools[pool].peak.bytes);
        if (!next.peak_bytes) {
            memory_free(&next.memory);
            continue;
        }
        size_t at = MIN(seen, RANKS_DRAWN);
        for (; at && comes_before(&next, &best[at - 1]); at--)
            best[at] = best[at - 1];
        best[at] = next;
        if (seen++ >= RANKS_DRAWN)
            memory_free(&best[RANKS_DRAWN].memory);
    }
    return seen;
}

static void write_points(struct json *json, const struct pool_memory *pool)
{
    size_t each = pool->point_count ? (pool->point_count - 1) / MOST_POINTS + 1 : 1;
    json_begin_array(json, "points");
    for (size_t first = 0; first < pool->point_count; first += each) {
        size_t end = MIN(first + each, pool->point_count);
        int64_t peak_bytes = 0;
        for (size_t i = first; i < end; i++)
            peak_bytes = MAX(peak_bytes, pool->points[i].peak_bytes);
        json_begin_array(json, NULL);
        json_integer(json, NULL, pool->points[first].first_step);
        json_integer(json, NULL, pool->points[end - 1].step);
        json_integer(json, NULL, peak_bytes);
        json_integer(json, NULL, pool->points[end - 1].live_bytes);
        json_optional(json, NULL, pool->points[end - 1].reserved_bytes);
        json_end_array(json);
    }
    json_end_array(json);
}

static void write_pool(struct page *page, const struct memory *memory,
                       const struct pool_memory *pool)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_integer(json, "rank", memory->process->rank);
    json_string(json, "device", device_label(pool->id.device).text);
    json_string(json, "pool", pool_name(pool->id.kind));
    json_integer(json, "peak", pool->peak.bytes);
    json_optional(json, "peakStep", memory->lacks_steps ? NO_STEP : pool->peak.step);
    json_integer(json, "live", pool->end.bytes);
    json_optional(json, "reserved", pool->reserved_bytes);
    if (pool->id.kind == POOL_TENSOR) {
        _Static_assert(USE_COUNT == 5, "see memory.js");
        struct holders holders;
        holders_make(&holders, &memory->ledger, &pool->peak);
        json_begin_array(json, "uses");
        for (size_t use = 0; use < USE_COUNT; use++)
            json_integer(json, NULL, holders.bytes_by_use[use]);
        json_end_array(json);
        holders_free(&holders);
    }
    if (!memory->lacks_steps)
        write_points(json, pool);
    json_end_object(json);
}

void page_memory(struct page *page, const struct page_run *run, struct number_list *drawn)
{
    struct candidate *best = xcalloc(RANKS_DRAWN + 1, sizeof *best);
    size_t ranks = choose_ranks(run, best), shown = 0, count = 0;
    size_t end = page_end_after(page, ROOM_MEMORY);
    json_begin_array(&page->json, "pools");
    for (size_t i = 0; i < MIN(ranks, RANKS_DRAWN); i++) {
        struct memory *memory = &best[i].memory;
        add_chosen_number(drawn, memory->process->rank);
        for (size_t pool = 0; pool < memory->pool_count; pool++) {
            if (!memory->pools[pool].peak.bytes)
                continue;
            count++;
            if (page_is_before(page, end)) {
                write_pool(page, memory, &memory->pools[pool]);
                shown++;
            }
        }
        memory_free(memory);
    }
    json_end_array(&page->json);
    json_integer(&page->json, "ranksWithPools", (int64_t)ranks);
    page_note_cut(page, RANKS_DRAWN, ranks, "ranks' memory",
                  "those in findings, then those with the highest peak. --rank chooses others");
    page_note_cut(page, shown, count, "pools of memory", "the first. 'steptrace memory' has all");
    free(best);
}
