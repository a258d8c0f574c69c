#include "analysis/leaks.h"

#include <stdlib.h>

/* Adam keeps two copies of the weights, and three with amsgrad. */
#define STATE_PER_WEIGHT 4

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
    struct watched *line = &watch->lines[site->line];
    line->bytes = saturating_add(line->bytes, now->live_bytes - site->live.bytes);
    line->blocks = saturating_add(line->blocks, now->live_blocks - site->live.blocks);
    bool is_work = now->id.phase == PHASE_FORWARD || now->id.phase == PHASE_BACKWARD;
    int64_t work_bytes = is_work ? now->allocated_bytes : 0;
    watch->work_bytes = saturating_add(watch->work_bytes, work_bytes - site->work_bytes);
    site->since_step = site->live.bytes ? site->since_step : step;
    site->live.bytes = now->live_bytes;
    site->live.blocks = now->live_blocks;
    site->work_bytes = work_bytes;
    site->known = true;
    site->changed = false;
}

static void sample(const struct leak_watch *watch, struct watched *live, const struct event *end)
{
    if (live->bytes != live->sampled_bytes && live->bytes >= 0)
        growth_add(&live->growth,
                   (struct growth_sample){end->step, live->bytes, MAX(live->blocks, 0),
                                          MAX(watch->work_bytes, 0) / MAX(end->summary.count, 1),
                                          watch->unseen_steps});
    live->sampled_bytes = live->bytes;
}

void leak_watch_end_step(struct leak_watch *watch, const struct ledger *ledger,
                         const struct event *end, bool counts)
{
    for (size_t i = 0; i < watch->changed_count; i++)
        settle(watch, ledger, watch->changed[i], end->step);
    watch->unseen_steps += counts ? end->step - first_step_of(end) : 0;
    watch->changed_count = 0;
    for (size_t i = 0; counts && i < ledger->site_count; i++)
        sample(watch, &watch->sites[i].live, end);
    for (size_t i = 0; counts && i < watch->line_keys.count; i++)
        sample(watch, &watch->lines[i], end);
}

struct judge {
    const struct leak_watch *watch;
    const struct memory *memory;
    const struct holdings *held;
    int64_t weight_bytes;
    int64_t sequence_start; /* of the one that is still being generated */
};

/* Gradients and optimizer state appear layer by layer when a model is unfrozen gradually. */
static bool is_model_state(const struct judge *judge, const struct holding *holding)
{
    const struct ledger *ledger = &judge->memory->ledger;
    struct site_id id = ledger->sites[holding->site].id;
    if (id.phase == PHASE_BACKWARD)
        return holding->bytes <= judge->weight_bytes &&
               stacks_is_in_file(&ledger->stacks, id.stack, "/torch/autograd/");
    return id.phase == PHASE_OPTIMIZER &&
           holding->bytes / STATE_PER_WEIGHT <= judge->weight_bytes &&
           stacks_is_in_file(&ledger->stacks, id.stack, "/torch/optim/");
}

static bool is_leaking(const struct judge *judge, const struct watched *live, struct trend *trend)
{
    return growth_judge(&live->growth, judge->memory->last_step, trend) == GROWTH_LEAK &&
           trend->first_step < judge->sequence_start;
}

/* With a step for each token, a sequence rightly keeps its tokens while its cache grows. */
static void survey_pool(struct judge *judge)
{
    bool by_token = judge->memory->process->step_source == STEPS_BY_MODEL_CALL;
    for (const struct holding *at = judge->held->items;
         at < judge->held->items + judge->held->count; at++) {
        struct trend trend;
        if (judge->memory->ledger.sites[at->site].id.weights)
            judge->weight_bytes = saturating_add(judge->weight_bytes, at->bytes);
        if (by_token && growth_judge(&judge->watch->sites[at->site].live.growth,
                                     judge->memory->last_step, &trend) == GROWTH_WITH_WORK)
            judge->sequence_start = MIN(judge->sequence_start, trend.first_step - 2);
    }
}

static void add_site(struct leak *leak, struct holding holding, int64_t bytes)
{
    struct holdings *sites = &leak->sites;
    holding.blocks = bytes == holding.bytes ? holding.blocks : -1;
    holding.bytes = bytes;
    ARRAY_RESERVE(sites->items, sites->capacity, sites->count + 1);
    sites->items[sites->count++] = holding;
    sites->bytes = saturating_add(sites->bytes, bytes);
}

static void add_trend(struct leak *leak, const struct trend *trend)
{
    leak->first_step = leak->bytes ? MIN(leak->first_step, trend->first_step) : trend->first_step;
    leak->sites.step = leak->last_step = MAX(leak->last_step, trend->last_step);
    leak->bytes = saturating_add(leak->bytes, trend->bytes);
    leak->blocks = saturating_add(leak->blocks, trend->blocks);
    leak->bytes_per_step += trend->bytes_per_step;
}

/*
 * Stack by stack, so that what else the line holds cannot hide a small leak. Then the line as a
 * whole, whose stacks may each leak too rarely to show.
 */
static struct leak judge_line(const struct judge *judge, uint32_t line)
{
    struct leak leak = {0};
    struct trend trend;
    bool holds_state = false;
    const struct holding *first = judge->held->items, *end = first + judge->held->count;
    for (const struct holding *at = first; at < end; at++) {
        const struct settled_site *site = &judge->watch->sites[at->site];
        if (site->line != line)
            continue;
        if (is_model_state(judge, at)) {
            holds_state = true;
        } else if (is_leaking(judge, &site->live, &trend)) {
            add_trend(&leak, &trend);
            add_site(&leak, *at, trend.bytes);
        }
    }
    if (leak.bytes || holds_state || !is_leaking(judge, &judge->watch->lines[line], &trend))
        return leak;
    add_trend(&leak, &trend);
    for (const struct holding *at = end; at-- > first && leak.sites.bytes < leak.bytes;)
        if (judge->watch->sites[at->site].line == line)
            add_site(&leak, *at, MIN(at->bytes, leak.bytes - leak.sites.bytes));
    return leak;
}

static int by_rate(const void *left, const void *right)
{
    double a = ((const struct leak *)left)->bytes_per_step;
    double b = ((const struct leak *)right)->bytes_per_step;
    return (a < b) - (a > b);
}

void leak_watch_judge(const struct leak_watch *watch, const struct memory *memory,
                      struct pool_memory *pool)
{
    struct judge judge = {watch, memory, &pool->end, .sequence_start = INT64_MAX};
    if (!pool->end.count)
        return;
    survey_pool(&judge);
    size_t capacity = 0;
    for (uint32_t line = 0; line < watch->line_keys.count; line++) {
        struct text key = table_text(&watch->line_keys, line);
        if (!watch->lines[line].sampled_bytes || memcmp(key.data, &pool->id, sizeof pool->id) != 0)
            continue;
        struct leak leak = judge_line(&judge, line);
        bool is_doubtful = leak.bytes && memory->lost_events && leak.blocks <= memory->lost_events;
        pool->doubtful_leaks += is_doubtful;
        if (!leak.bytes || is_doubtful) {
            free(leak.sites.items);
            continue;
        }
        leak.where =
            xasprintf("%.*s", (int)(key.size - sizeof pool->id), key.data + sizeof pool->id);
        ARRAY_RESERVE(pool->leaks, capacity, pool->leak_count + 1);
        pool->leaks[pool->leak_count++] = leak;
    }
    if (pool->leak_count)
        qsort(pool->leaks, pool->leak_count, sizeof *pool->leaks, by_rate);
}

void leak_watch_free(struct leak_watch *watch)
{
    for (size_t i = 0; i < watch->line_keys.count; i++)
        growth_free(&watch->lines[i].growth);
    for (size_t i = 0; i < watch->site_capacity; i++)
        growth_free(&watch->sites[i].live.growth);
    free(watch->sites);
    free(watch->changed);
    free(watch->lines);
    table_free(&watch->line_keys);
}
