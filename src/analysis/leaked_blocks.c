#include "analysis/leaked_blocks.h"

#include <stdlib.h>

/* Beyond this, the leak analysis has had its chance. */
#define STEPS_OF_A_SHORT_RUN 8
#define NOT_LEAKING INT64_MAX

/* One stack in one pool. */
struct origin {
    int64_t bytes, blocks, allocated_blocks; /* of this step */
    int64_t last_bytes, last_blocks;
    int64_t unseen_free_step; /* the last in which it freed blocks that have no event */
    int64_t rises, leaks_since;
    bool has_fallen;
};

static uint32_t origin_of(struct leaked_blocks *leaked, struct pool_id pool, uint32_t stack)
{
    struct site_id id = {pool, stack};
    size_t count = leaked->origin_keys.count;
    uint32_t index = table_add(&leaked->origin_keys, (struct text){(const char *)&id, sizeof id});
    ARRAY_RESERVE(leaked->origins, leaked->origin_capacity, (size_t)index + 1);
    if (index == count)
        leaked->origins[index].leaks_since = NOT_LEAKING;
    return index;
}

static void take_findings(struct leaked_blocks *leaked, const struct memory *memory)
{
    for (const struct pool_memory *pool = memory->pools; pool < memory->pools + memory->pool_count;
         pool++) {
        for (const struct leak *leak = pool->leaks; leak < pool->leaks + pool->leak_count; leak++) {
            for (size_t i = 0; i < leak->sites.count; i++) {
                uint32_t stack = memory->ledger.sites[leak->sites.items[i].site].id.stack;
                uint32_t origin = origin_of(leaked, pool->id, stack);
                leaked->origins[origin].leaks_since = leak->first_step;
            }
        }
    }
}

static uint64_t growth_key(uint32_t origin, int64_t step)
{
    return (uint64_t)origin << 40 ^ (uint64_t)step;
}

static void settle_origins(struct leaked_blocks *leaked, const struct ledger *ledger,
                           const struct event *end)
{
    for (const struct site *site = ledger->sites; site < ledger->sites + ledger->site_count;
         site++) {
        uint32_t index = origin_of(leaked, site->id.pool, site->id.stack);
        struct origin *origin = &leaked->origins[index];
        origin->bytes = saturating_add(origin->bytes, site->live_bytes);
        origin->blocks = saturating_add(origin->blocks, site->live_blocks);
        origin->allocated_blocks = saturating_add(origin->allocated_blocks, site->allocated_blocks);
    }
    bool is_whole = (end->summary.flags & (STEP_DETAILED | STEP_LOST_EVENTS)) == STEP_DETAILED;
    bool has_blocks = end->summary.flags & (STEP_DETAILED | STEP_PARTLY_DETAILED);
    for (uint32_t i = 0; i < leaked->origin_keys.count; i++) {
        struct origin *origin = &leaked->origins[i];
        if (!is_whole &&
            saturating_add(origin->last_blocks, origin->allocated_blocks) > origin->blocks)
            origin->unseen_free_step = end->step;
        bool rose = origin->blocks > origin->last_blocks && origin->bytes > origin->last_bytes;
        origin->rises = rose && leaked->steps > 1 ? origin->rises + 1 : 0;
        origin->has_fallen |= origin->bytes < origin->last_bytes;
        if (has_blocks && origin->bytes > origin->last_bytes &&
            (origin->leaks_since != NOT_LEAKING || leaked->steps <= STEPS_OF_A_SHORT_RUN))
            *map_at(&leaked->growth, growth_key(i, end->step)) =
                (uint64_t)(origin->bytes - origin->last_bytes);
        origin->last_bytes = origin->bytes;
        origin->last_blocks = origin->blocks;
        origin->bytes = origin->blocks = origin->allocated_blocks = 0;
    }
}

/* In a short run, an origin that has only ever grown, up to the end, is as much as can be known. */
static int64_t leaking_since(const struct leaked_blocks *leaked, const struct life *life,
                             const struct origin *origin, int64_t last_step)
{
    if (origin->leaks_since != NOT_LEAKING || leaked->steps > STEPS_OF_A_SHORT_RUN ||
        life->block.pool.kind == POOL_DRIVER || life->block.pool.kind == POOL_HEAP ||
        origin->has_fallen || origin->rises < STEPS_FOR_A_LEAK - 1)
        return origin->leaks_since;
    return origin->rises == leaked->steps - 1 ? leaked->first_step : last_step - origin->rises + 1;
}

static int by_step(const void *left, const void *right)
{
    const struct leaked_block *a = left, *b = right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    if (a->block.bytes != b->block.bytes)
        return a->block.bytes > b->block.bytes ? -1 : 1;
    return COMPARE(a->call, b->call);
}

/* Where a free may have been missed, or is yet to come, a step leaked no more than it grew by. */
static void keep_what_fits(struct leaked_blocks *leaked)
{
    size_t kept = 0;
    for (size_t i = 0; i < leaked->count; i++) {
        const struct leaked_block *block = &leaked->items[i];
        uint64_t *room = map_at(&leaked->growth, growth_key(block->origin, block->step));
        if (!block->is_certain && *room < (uint64_t)block->block.bytes)
            continue;
        *room -= MIN(*room, (uint64_t)block->block.bytes);
        leaked->items[kept++] = *block;
    }
    leaked->count = kept;
}

static void list_blocks(struct leaked_blocks *leaked, const struct block_lives *lives,
                        int64_t last_step)
{
    for (const struct life *life = lives->items; life < lives->items + lives->count; life++) {
        if (!life->is_live || life->step < leaked->first_step)
            continue;
        uint32_t index = origin_of(leaked, life->block.pool, life->block.stack);
        const struct origin *origin = &leaked->origins[index];
        bool is_certain = life->step < last_step && origin->unseen_free_step < life->step;
        bool is_first = life->step == leaked->first_step;
        /* Without a Python stack, the first step's leak cannot be told from the model. */
        if (life->step >= leaking_since(leaked, life, origin, last_step) &&
            (!is_first || stacks_is_in_file(&lives->ledger.stacks, life->block.stack, ""))) {
            ARRAY_RESERVE(leaked->items, leaked->capacity, leaked->count + 1);
            leaked->items[leaked->count++] =
                (struct leaked_block){life->block, life->step, life->call, index, is_certain};
        } else if (is_certain && !is_first && life->block.pool.kind != POOL_DRIVER) {
            leaked->kept_blocks++;
            leaked->kept_bytes = saturating_add(leaked->kept_bytes, life->block.bytes);
        }
    }
    if (leaked->count)
        qsort(leaked->items, leaked->count, sizeof *leaked->items, by_step);
    keep_what_fits(leaked);
}

void leaked_blocks_end_step(struct leaked_blocks *leaked, const struct memory *memory,
                            const struct block_lives *lives, const struct event *end)
{
    if (end->step == NO_STEP || end->step > memory->last_step ||
        end->summary.flags & STEP_UNFINISHED)
        return;
    if (!leaked->steps) {
        leaked->first_step = end->step;
        take_findings(leaked, memory);
    }
    leaked->steps += end->summary.count;
    settle_origins(leaked, &lives->ledger, end);
    if (end->step == memory->last_step && memory->can_judge_leaks && !leaked->count)
        list_blocks(leaked, lives, end->step);
}

void leaked_blocks_free(struct leaked_blocks *leaked)
{
    free(leaked->items);
    table_free(&leaked->origin_keys);
    free(leaked->origins);
    map_free(&leaked->growth);
}
