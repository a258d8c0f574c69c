#include "analysis/leaks.h"

#include <stdlib.h>

void leak_watch_site_changed(struct leak_watch *watch, size_t site)
{
    ARRAY_RESERVE(watch->sites, watch->site_capacity, site + 1);
    if (watch->sites[site].changed)
        return;
    watch->sites[site].changed = true;
    ARRAY_RESERVE(watch->changed, watch->changed_capacity, watch->changed_count + 1);
    watch->changed[watch->changed_count++] = site;
}

static uint32_t line_of(struct leak_watch *watch, const struct ledger *ledger, struct site_id id)
{
    struct buffer key = {0};
    buffer_add(&key, &id.pool, sizeof id.pool);
    stacks_where(&ledger->stacks, id.stack, &key);
    uint32_t line = table_add(&watch->line_keys, buffer_text(&key));
    buffer_free(&key);
    return line;
}

static void settle(struct leak_watch *watch, const struct ledger *ledger, size_t index,
                   int64_t step)
{
    const struct site *now = &ledger->sites[index];
    struct settled_site *site = &watch->sites[index];
    if (!site->known)
        site->line = line_of(watch, ledger, now->id);
    ARRAY_RESERVE(watch->lines, watch->line_capacity, (size_t)site->line + 1);
    struct watched_line *line = &watch->lines[site->line];
    line->bytes = saturating_add(line->bytes, now->live_bytes - site->bytes);
    line->blocks = saturating_add(line->blocks, now->live_blocks - site->blocks);
    bool is_work = now->id.phase == PHASE_FORWARD || now->id.phase == PHASE_BACKWARD;
    int64_t work_bytes = is_work ? now->allocated_bytes : 0;
    watch->work_bytes = saturating_add(watch->work_bytes, work_bytes - site->work_bytes);
    *site = (struct settled_site){
        now->live_bytes,
        now->live_blocks,
        work_bytes,
        site->bytes ? site->since_step : step,
        site->rises + (now->live_bytes > site->bytes) - (now->live_bytes < site->bytes),
        site->line,
        .known = true,
    };
}

void leak_watch_end_step(struct leak_watch *watch, const struct ledger *ledger, int64_t step,
                         bool counts)
{
    for (size_t i = 0; i < watch->changed_count; i++)
        settle(watch, ledger, watch->changed[i], step);
    watch->changed_count = 0;
    for (size_t i = 0; counts && i < watch->line_keys.count; i++) {
        struct watched_line *line = &watch->lines[i];
        if (line->bytes != line->sampled_bytes && line->bytes >= 0)
            growth_add(&line->growth,
                       (struct growth_sample){step, line->bytes, MAX(line->blocks, 0),
                                              MAX(watch->work_bytes, 0)});
        line->sampled_bytes = line->bytes;
    }
}

static int by_rises(const void *left, const void *right, void *sites)
{
    int64_t a = ((struct settled_site *)sites)[((const struct holding *)left)->site].rises;
    int64_t b = ((struct settled_site *)sites)[((const struct holding *)right)->site].rises;
    return (a < b) - (a > b);
}

/* The line's leak goes to its stacks, those that grew most often first. */
static void share_out(const struct leak_watch *watch, const struct holdings *held, uint32_t line,
                      struct leak *leak)
{
    struct holdings *sites = &leak->sites;
    ARRAY_RESERVE(sites->items, sites->capacity, held->count);
    size_t candidates = 0;
    for (size_t i = 0; i < held->count; i++)
        if (watch->sites[held->items[i].site].line == line)
            sites->items[candidates++] = held->items[i];
    qsort_r(sites->items, candidates, sizeof *sites->items, by_rises, watch->sites);
    for (; sites->count < candidates && sites->bytes < leak->bytes; sites->count++) {
        struct holding *site = &sites->items[sites->count];
        if (site->bytes > leak->bytes - sites->bytes)
            *site = (struct holding){site->site, leak->bytes - sites->bytes, -1, site->since_step,
                                     site->kept_bytes};
        sites->bytes += site->bytes;
    }
    sites->step = leak->last_step;
}

static int by_rate(const void *left, const void *right)
{
    double a = ((const struct leak *)left)->bytes_per_step;
    double b = ((const struct leak *)right)->bytes_per_step;
    return (a < b) - (a > b);
}

void leak_watch_judge(const struct leak_watch *watch, int64_t last_step, int64_t lost_events,
                      struct pool_memory *pool)
{
    size_t capacity = 0;
    for (uint32_t line = 0; line < watch->line_keys.count; line++) {
        struct text key = table_text(&watch->line_keys, line);
        struct trend trend;
        if (memcmp(key.data, &pool->id, sizeof pool->id) != 0 ||
            !growth_find_leak(&watch->lines[line].growth, last_step, &trend))
            continue;
        if (lost_events && trend.blocks <= lost_events) {
            pool->doubtful_leaks++;
            continue;
        }
        ARRAY_RESERVE(pool->leaks, capacity, pool->leak_count + 1);
        struct leak *leak = &pool->leaks[pool->leak_count++];
        *leak = (struct leak){
            xasprintf("%.*s", (int)(key.size - sizeof pool->id), key.data + sizeof pool->id),
            trend.first_step,
            trend.last_step,
            trend.bytes,
            trend.blocks,
            trend.bytes_per_step,
        };
        share_out(watch, &pool->end, line, leak);
    }
    if (pool->leak_count)
        qsort(pool->leaks, pool->leak_count, sizeof *pool->leaks, by_rate);
}

void leak_watch_free(struct leak_watch *watch)
{
    for (size_t i = 0; i < watch->line_keys.count; i++)
        growth_free(&watch->lines[i].growth);
    free(watch->sites);
    free(watch->changed);
    free(watch->lines);
    table_free(&watch->line_keys);
}
