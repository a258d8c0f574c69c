#include "analysis/block_lives.h"

#include <stdlib.h>

/* On a CPU, PyTorch makes a tensor of each number in an expression. */
#define LARGEST_SCALAR 16

struct last_calls {
    int64_t last, before;
};

struct pool_lives {
    struct map blocks; /* address to index */
    struct last_calls allocating, freeing;
};

const char *waste_name(enum waste waste)
{
    static const char *const names[WASTE_COUNT] = {"early_allocation", "late_deallocation",
                                                   "temporary_idleness"};
    return names[waste];
}

struct pool_totals *block_lives_pool(struct block_lives *lives, struct pool_id id)
{
    size_t index = ledger_pool_index(&lives->ledger, id);
    return &lives->ledger.pools[index];
}

static struct pool_lives *pool_of(struct block_lives *lives, struct pool_id id)
{
    size_t index = ledger_pool_index(&lives->ledger, id);
    ARRAY_RESERVE(lives->pools, lives->pool_capacity, index + 1);
    return &lives->pools[index];
}

static bool is_judged(const struct allocation *block)
{
    return (block->pool.kind == POOL_TENSOR || block->pool.kind == POOL_ATB) &&
           block->bytes > LARGEST_SCALAR;
}

static int64_t current_call(struct block_lives *lives)
{
    return lives->call && lives->call->number ? lives->call->number : ++lives->calls.count;
}

static void remember(struct last_calls *calls, int64_t call)
{
    if (call > calls->last)
        *calls = (struct last_calls){call, calls->last};
}

static bool lies_between(struct last_calls calls, int64_t from, int64_t to)
{
    int64_t call = calls.last < to ? calls.last : calls.before;
    return from < call && call < to;
}

static void judge(const struct block_lives *lives, struct life *life, enum waste waste,
                  int64_t from, int64_t to)
{
    if (from && from >= lives->first_trusted_call)
        life->wasted_calls[waste] = MAX(life->wasted_calls[waste], to - from);
}

static void end_life(struct block_lives *lives, size_t index, const struct event *end)
{
    struct life *life = &lives->items[index];
    life->is_live = false;
    life->outlived_step = lives->steps > life->steps_before;
    life->died_in_operator = end && lives->call;
    lives->on_end(lives->context, life, end);
    ARRAY_RESERVE(lives->spare, lives->spare_capacity, lives->spare_count + 1);
    lives->spare[lives->spare_count++] = index;
}

static struct life *allocate(struct block_lives *lives, const struct event *event)
{
    const struct allocation *block = &event->allocation;
    struct pool_lives *pool = pool_of(lives, block->pool);
    const uint64_t *earlier = map_find(&pool->blocks, block->address);
    if (earlier)
        end_life(lives, *earlier, NULL);
    size_t index = lives->spare_count ? lives->spare[--lives->spare_count] : lives->count++;
    ARRAY_RESERVE(lives->items, lives->capacity, lives->count);
    *map_at(&pool->blocks, block->address) = index;
    struct pool_totals *totals = block_lives_pool(lives, block->pool);
    totals->live_bytes = saturating_add(totals->live_bytes, block->bytes);
    struct life *life = &lives->items[index];
    *life = (struct life){
        *block,
        event->thread,
        .is_live = true,
        .is_from_operator = lives->call != NULL,
        .number = ++lives->allocated,
        .time_ns = event->time_ns,
        .step = event->step,
        .steps_before = lives->steps,
        .pool_bytes = totals->live_bytes,
        .reserved_bytes = totals->reserved_bytes,
        .call = is_judged(block) ? current_call(lives) : lives->calls.count,
    };
    if (is_judged(block)) {
        remember(&pool->allocating, life->call);
        /* Outputs are not recorded as accesses everywhere. */
        life->last_use = life->is_from_operator ? life->call : 0;
    }
    return life;
}

static void release(struct block_lives *lives, const struct event *event)
{
    const struct allocation *block = &event->allocation;
    struct pool_totals *totals = block_lives_pool(lives, block->pool);
    totals->live_bytes = MAX(saturating_add(totals->live_bytes, -block->bytes), 0);
    struct pool_lives *pool = pool_of(lives, block->pool);
    int64_t call = is_judged(block) ? current_call(lives) : 0;
    remember(&pool->freeing, call);
    const uint64_t *index = map_find(&pool->blocks, block->address);
    if (!index)
        return;
    struct life *life = &lives->items[*index];
    /* With another size or stack, it is a later block whose allocation was not recorded. */
    bool is_same = life->block.bytes == block->bytes && life->block.stack == block->stack;
    if (is_same && lies_between(pool->allocating, life->last_use, call))
        judge(lives, life, WASTE_LATE, life->last_use, call);
    end_life(lives, *index, is_same ? event : NULL);
    map_remove(&pool->blocks, block->address);
}

/* Whether the use is news. */
static bool use(struct block_lives *lives, const struct pool_lives *pool, struct life *life,
                int64_t call)
{
    if (call <= life->last_use)
        return false;
    if (!life->was_needed && call != life->call) {
        life->was_needed = true;
        if (lies_between(pool->freeing, life->call, call))
            judge(lives, life, WASTE_EARLY, life->call, call);
    }
    if (call - life->last_use > IDLE_CALLS)
        judge(lives, life, WASTE_IDLE, life->last_use, call);
    life->last_use = call;
    return true;
}

/* ATB's pool lies within a tensor, so two blocks may begin at one address. */
static struct life *take_access(struct block_lives *lives, uint64_t address)
{
    struct life *used = NULL;
    int64_t call = 0;
    for (size_t i = 0; i < MIN(lives->ledger.pool_count, lives->pool_capacity); i++) {
        const uint64_t *index = map_find(&lives->pools[i].blocks, address);
        if (!index || !is_judged(&lives->items[*index].block))
            continue;
        call = call ?: current_call(lives);
        if (use(lives, &lives->pools[i], &lives->items[*index], call))
            used = &lives->items[*index];
    }
    return used;
}

struct life *block_lives_take(struct block_lives *lives, const struct event *event)
{
    ledger_take(&lives->ledger, event);
    lives->call = operator_calls_take(&lives->calls, event);
    if (event->kind == EVENT_ALLOCATE && event->allocation.bytes > 0)
        return allocate(lives, event);
    if (event->kind == EVENT_ACCESS)
        return take_access(lives, event->access.address);
    if (event->kind == EVENT_FREE && event->allocation.bytes > 0)
        release(lives, event);
    bool ends_step = event->kind == EVENT_STEP;
    lives->steps += ends_step;
    /* An imported file's events before its first step end with one that has no number. */
    if (event->kind == EVENT_GAP ||
        (ends_step && event->step != NO_STEP && !(event->summary.flags & STEP_DETAILED))) {
        lives->first_trusted_call = lives->calls.count + 1;
        lives->unsure_blocks = lives->allocated;
    }
    return NULL;
}

void block_lives_finish(struct block_lives *lives)
{
    lives->steps++;
    for (size_t i = 0; i < lives->count; i++)
        if (lives->items[i].is_live)
            end_life(lives, i, NULL);
    for (size_t i = 0; i < lives->pool_capacity; i++)
        map_free(&lives->pools[i].blocks);
    free(lives->pools);
    free(lives->items);
    free(lives->spare);
    ledger_free(&lives->ledger);
    operator_calls_free(&lives->calls);
}
