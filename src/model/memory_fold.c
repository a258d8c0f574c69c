#include "model/memory_fold.h"

#include <stdlib.h>

/* A live block is its size and its site in one word. */
#define SITE_BITS 18
#define MAX_SITES (1U << SITE_BITS)
#define MAX_BLOCK_BYTES (1LL << 44)
#define MAX_POOL_BYTES (1LL << 56)
#define MAX_POOLS 256

struct folded_site {
    struct site now, written;
    /* `now.peak_bytes` is right for this peak of its pool. For a later one, the live bytes are. */
    uint64_t peak_serial;
    int64_t earlier_bytes, earlier_blocks, highest_peak_bytes; /* over the steps before */
    uint32_t pool, generation;
};

struct folded_pool {
    struct pool_totals now, written;
    uint64_t peak_serial;
    int64_t earlier_bytes, highest_peak_bytes;
    uint32_t generation;
    struct map blocks;
};

#define KEY(id) ((struct text){(const char *)&(id), sizeof(id)})

static struct folded_pool *find_pool(const struct memory_fold *fold, struct pool_id id)
{
    for (size_t i = 0; i < fold->pool_count; i++)
        if (pool_id_equal(fold->pools[i].now.id, id))
            return &fold->pools[i];
    return NULL;
}

static struct folded_pool *add_pool(struct memory_fold *fold, struct pool_id id)
{
    struct folded_pool *pool = find_pool(fold, id);
    if (pool || fold->pool_count == MAX_POOLS)
        return pool;
    size_t index = fold->pool_count++;
    ARRAY_RESERVE(fold->pools, fold->pool_capacity, index + 1);
    fold->pools[index].now = (struct pool_totals){id, .reserved_bytes = -1};
    return &fold->pools[index];
}

static uint32_t add_site(struct memory_fold *fold, const struct folded_pool *pool,
                         struct site_id id)
{
    /* The last places are kept for sites without a stack, which take what overflows. */
    if (fold->site_keys.count >= MAX_SITES - MAX_POOLS * PHASE_COUNT * 2 &&
        table_find(&fold->site_keys, KEY(id)) == TABLE_MISSING)
        id.stack = NO_STACK;
    uint32_t index = table_add(&fold->site_keys, KEY(id));
    ARRAY_RESERVE(fold->sites, fold->site_capacity, (size_t)index + 1);
    fold->sites[index].now.id = id;
    fold->sites[index].pool = (uint32_t)(pool - fold->pools);
    return index;
}

/* Sites catch up with a new peak only when they next change, so a peak costs nothing. */
static void catch_up(const struct folded_pool *pool, struct folded_site *site)
{
    if (site->peak_serial != pool->peak_serial) {
        site->peak_serial = pool->peak_serial;
        site->now.peak_bytes = site->now.live_bytes;
    }
}

static void change(struct folded_pool *pool, struct folded_site *site, int64_t bytes,
                   int64_t blocks)
{
    catch_up(pool, site);
    site->now.live_bytes += bytes;
    site->now.live_blocks += blocks;
    pool->now.live_bytes += bytes;
    pool->now.live_blocks += blocks;
    if (pool->now.live_bytes > pool->now.peak_bytes) {
        pool->now.peak_bytes = pool->now.live_bytes;
        pool->peak_serial++;
    }
}

static struct folded_site *site_of(const struct memory_fold *fold, uint64_t entry)
{
    return &fold->sites[entry % MAX_SITES];
}

static int64_t size_of(uint64_t entry)
{
    return (int64_t)(entry >> SITE_BITS);
}

void memory_fold_allocate(struct memory_fold *fold, const struct allocation *block,
                          enum phase phase)
{
    struct folded_pool *pool = add_pool(fold, block->pool);
    if (!pool || block->bytes <= 0 || block->bytes > MAX_BLOCK_BYTES ||
        pool->now.live_bytes > MAX_POOL_BYTES)
        return;
    uint32_t index = add_site(fold, pool, (struct site_id){block->pool, block->stack, phase});
    uint64_t *entry = map_at(&pool->blocks, block->address);
    /* The address is in use again, so its free was lost. */
    if (*entry)
        change(pool, site_of(fold, *entry), -size_of(*entry), -1);
    *entry = (uint64_t)block->bytes << SITE_BITS | index;
    struct folded_site *site = &fold->sites[index];
    site->now.allocated_bytes = saturating_add(site->now.allocated_bytes, block->bytes);
    site->now.allocated_blocks++;
    pool->now.allocated_bytes = saturating_add(pool->now.allocated_bytes, block->bytes);
    change(pool, site, block->bytes, 1);
}

static struct folded_pool *find_holder(const struct memory_fold *fold,
                                       const struct allocation *block)
{
    if (block->pool.device.index != ANY_DEVICE)
        return find_pool(fold, block->pool);
    for (struct folded_pool *pool = fold->pools; pool < fold->pools + fold->pool_count; pool++)
        if (pool->now.id.kind == block->pool.kind &&
            pool->now.id.device.kind == block->pool.device.kind &&
            map_find(&pool->blocks, block->address))
            return pool;
    return NULL;
}

bool memory_fold_free(struct memory_fold *fold, struct allocation *block)
{
    struct folded_pool *pool = find_holder(fold, block);
    const uint64_t *entry = pool ? map_find(&pool->blocks, block->address) : NULL;
    if (!entry)
        return false;
    block->pool = pool->now.id;
    block->bytes = size_of(*entry);
    block->stack = site_of(fold, *entry)->now.id.stack;
    change(pool, site_of(fold, *entry), -block->bytes, -1);
    map_remove(&pool->blocks, block->address);
    return true;
}

static bool is_size(int64_t bytes)
{
    return bytes >= 0 && bytes <= MAX_BLOCK_BYTES;
}

void memory_fold_take_small(struct memory_fold *fold, struct site_id id,
                            const struct small_totals *totals)
{
    struct folded_pool *pool = add_pool(fold, id.pool);
    if (!pool || pool->now.live_bytes > MAX_POOL_BYTES || !is_size(totals->allocated_bytes) ||
        !is_size(totals->allocated_blocks) || !is_size(totals->live_bytes) ||
        !is_size(totals->live_blocks) || !is_size(totals->peak_bytes))
        return;
    uint32_t index = add_site(fold, pool, id);
    struct folded_site *site = &fold->sites[index];
    site->now.allocated_bytes = saturating_add(site->now.allocated_bytes, totals->allocated_bytes);
    site->now.allocated_blocks =
        saturating_add(site->now.allocated_blocks, totals->allocated_blocks);
    pool->now.allocated_bytes = saturating_add(pool->now.allocated_bytes, totals->allocated_bytes);
    change(pool, site, totals->peak_bytes - site->now.live_bytes, 0);
    change(pool, site, totals->live_bytes - site->now.live_bytes,
           totals->live_blocks - site->now.live_blocks);
}

void memory_fold_free_small(struct memory_fold *fold, const struct allocation *block)
{
    struct folded_pool *pool = find_pool(fold, block->pool);
    if (!pool)
        return;
    uint32_t index = add_site(fold, pool, (struct site_id){block->pool, block->stack});
    struct folded_site *site = &fold->sites[index];
    /* Its allocation may be in totals that are yet to come, which then leave it out. */
    if (site->now.live_blocks && block->bytes > 0 && block->bytes <= site->now.live_bytes)
        change(pool, site, -block->bytes, -1);
}

void memory_fold_reserve(struct memory_fold *fold, const struct allocation *total)
{
    struct folded_pool *pool = add_pool(fold, total->pool);
    if (pool && total->bytes <= MAX_POOL_BYTES)
        pool->now.reserved_bytes = total->bytes;
}

void memory_fold_mark_weights(struct memory_fold *fold, const struct allocation *block)
{
    /* The probe knows a parameter's address, and not its device. */
    struct folded_pool *pool = NULL;
    uint64_t *entry = NULL;
    for (size_t i = 0; !entry && i < fold->pool_count; i++) {
        pool = &fold->pools[i];
        if (pool->now.id.kind == block->pool.kind)
            entry = map_find(&pool->blocks, block->address);
    }
    if (!entry)
        return;
    struct site_id id = site_of(fold, *entry)->now.id;
    id.weights = true;
    uint32_t index = add_site(fold, pool, id);
    int64_t bytes = size_of(*entry);
    struct folded_site *from = site_of(fold, *entry), *to = &fold->sites[index];
    change(pool, from, -bytes, -1);
    change(pool, to, bytes, 1);
    /* They were weights at the peak too, as far as their site held as much then. */
    catch_up(pool, from);
    catch_up(pool, to);
    int64_t moved = MIN(bytes, from->now.peak_bytes);
    from->now.peak_bytes -= moved;
    to->now.peak_bytes += moved;
    moved = MIN(bytes, from->highest_peak_bytes);
    from->highest_peak_bytes -= moved;
    to->highest_peak_bytes += moved;
    *entry = (uint64_t)bytes << SITE_BITS | index;
}

int64_t memory_fold_live_bytes(const struct memory_fold *fold, struct pool_id pool)
{
    const struct folded_pool *found = find_pool(fold, pool);
    return found ? found->now.live_bytes : 0;
}

static bool peaked_earlier(const struct folded_pool *pool)
{
    return pool->highest_peak_bytes > pool->now.peak_bytes;
}

static void write_site(const struct folded_pool *pool, struct folded_site *site,
                       enum fold_span span, const struct fold_output *output)
{
    catch_up(pool, site);
    struct site figures = site->now;
    if (span == FOLD_ALL_STEPS) {
        figures.allocated_bytes = saturating_add(figures.allocated_bytes, site->earlier_bytes);
        figures.allocated_blocks = saturating_add(figures.allocated_blocks, site->earlier_blocks);
        figures.peak_bytes = peaked_earlier(pool) ? site->highest_peak_bytes : figures.peak_bytes;
    }
    bool is_idle = !figures.allocated_blocks && !figures.live_blocks && !figures.peak_bytes;
    if (memcmp(&figures, &site->written, sizeof figures) == 0 &&
        (site->generation == output->generation ||
         (is_idle && site->generation > output->lost_generation)))
        return;
    site->written = figures;
    site->generation = output->generation;
    output->write(output->context, &(struct event){EVENT_SITE, .site = figures});
}

static void write_pool(struct folded_pool *pool, enum fold_span span,
                       const struct fold_output *output)
{
    struct pool_totals figures = pool->now;
    if (span == FOLD_ALL_STEPS) {
        figures.allocated_bytes = saturating_add(figures.allocated_bytes, pool->earlier_bytes);
        figures.peak_bytes = MAX(figures.peak_bytes, pool->highest_peak_bytes);
    }
    const struct pool_totals *written = &pool->written;
    if (pool->generation == output->generation && figures.peak_bytes == written->peak_bytes &&
        figures.live_bytes == written->live_bytes && figures.live_blocks == written->live_blocks &&
        figures.allocated_bytes == written->allocated_bytes &&
        figures.reserved_bytes == written->reserved_bytes)
        return;
    pool->written = figures;
    pool->generation = output->generation;
    output->write(output->context, &(struct event){EVENT_POOL, .pool = figures});
}

void memory_fold_write(struct memory_fold *fold, enum fold_span span,
                       const struct fold_output *output)
{
    for (size_t i = 0; i < fold->site_keys.count; i++)
        write_site(&fold->pools[fold->sites[i].pool], &fold->sites[i], span, output);
    for (size_t i = 0; i < fold->pool_count; i++)
        write_pool(&fold->pools[i], span, output);
}

void memory_fold_write_pool(struct memory_fold *fold, struct pool_id id,
                            const struct fold_output *output)
{
    struct folded_pool *pool = find_pool(fold, id);
    if (pool && (pool->generation != output->generation ||
                 pool->now.reserved_bytes != pool->written.reserved_bytes))
        write_pool(pool, FOLD_THIS_STEP, output);
}

void memory_fold_start_step(struct memory_fold *fold)
{
    for (size_t i = 0; i < fold->site_keys.count; i++) {
        struct folded_site *site = &fold->sites[i];
        catch_up(&fold->pools[site->pool], site);
        if (!peaked_earlier(&fold->pools[site->pool]))
            site->highest_peak_bytes = site->now.peak_bytes;
        site->earlier_bytes = saturating_add(site->earlier_bytes, site->now.allocated_bytes);
        site->earlier_blocks = saturating_add(site->earlier_blocks, site->now.allocated_blocks);
        site->now.allocated_bytes = site->now.allocated_blocks = 0;
    }
    for (size_t i = 0; i < fold->pool_count; i++) {
        struct folded_pool *pool = &fold->pools[i];
        pool->highest_peak_bytes = MAX(pool->highest_peak_bytes, pool->now.peak_bytes);
        pool->earlier_bytes = saturating_add(pool->earlier_bytes, pool->now.allocated_bytes);
        pool->now.allocated_bytes = 0;
        pool->now.peak_bytes = pool->now.live_bytes;
        pool->peak_serial++;
    }
}

void memory_fold_free_all(struct memory_fold *fold)
{
    for (size_t i = 0; i < fold->pool_count; i++)
        map_free(&fold->pools[i].blocks);
    free(fold->sites);
    free(fold->pools);
    table_free(&fold->site_keys);
}
