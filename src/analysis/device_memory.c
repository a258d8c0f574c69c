#include "analysis/device_memory.h"

#include <stdlib.h>

const struct pool_memory *memory_find_pool(const struct memory *memory, struct pool_id id)
{
    for (size_t i = 0; i < memory->pool_count; i++)
        if (pool_id_equal(memory->pools[i].id, id))
            return &memory->pools[i];
    return NULL;
}

static int64_t held_at(const struct memory_point *point)
{
    return point->reserved_bytes < 0 ? point->live_bytes : point->reserved_bytes;
}

/* How much more it holds now than when the step began. */
static int64_t growth_since(const struct memory *memory, struct pool_id id, int64_t step)
{
    const struct pool_memory *pool = memory_find_pool(memory, id);
    if (!pool || !pool->point_count)
        return 0;
    int64_t before = 0;
    for (size_t i = 0; i < pool->point_count && pool->points[i].step < step; i++)
        before = held_at(&pool->points[i]);
    return saturating_add(held_at(&pool->points[pool->point_count - 1]), -before);
}

struct text device_memory_leak_module(const struct memory *memory, const struct leak *leak)
{
    const struct holding *largest = NULL;
    for (size_t i = 0; i < leak->sites.count; i++)
        if (!largest || leak->sites.items[i].bytes > largest->bytes)
            largest = &leak->sites.items[i];
    return stacks_module(&memory->ledger.stacks,
                         largest ? memory->ledger.sites[largest->site].id.stack : NO_STACK);
}

bool device_memory_module_serves_pools(struct text module)
{
    return !module.size || text_equal(module, text_of(MODULE_APPLICATION)) ||
           text_equal(module, text_of(MODULE_UNKNOWN));
}

static bool line_uses_pools(const struct ledger *ledger, struct device device, const char *line)
{
    struct buffer where = {0};
    bool found = false;
    for (size_t i = 0; !found && i < ledger->site_count; i++) {
        struct site_id id = ledger->sites[i].id;
        where.size = 0;
        if (!pool_id_equal(id.pool, (struct pool_id){device, POOL_TENSOR}) &&
            !pool_id_equal(id.pool, (struct pool_id){device, POOL_WORKSPACE}))
            continue;
        found = stacks_where(&ledger->stacks, id.stack, &where)
                    ? text_equal(buffer_text(&where), text_of(line))
                    : !*line || text_starts_with(text_of(line), MODULE_LABEL);
    }
    buffer_free(&where);
    return found;
}

static bool is_reserve(const struct memory *memory, struct pool_id driver, const struct leak *leak)
{
    int64_t step = leak->first_step;
    int64_t reserves =
        saturating_add(growth_since(memory, (struct pool_id){driver.device, POOL_TENSOR}, step),
                       growth_since(memory, (struct pool_id){driver.device, POOL_WORKSPACE}, step));
    if (reserves < MAX(leak->bytes / 2, 1) ||
        !device_memory_module_serves_pools(device_memory_leak_module(memory, leak)))
        return false;
    /* The job may call the runtime's allocator too, from lines of its own. */
    return saturating_add(growth_since(memory, driver, step), -reserves) < leak->bytes / 2 ||
           line_uses_pools(&memory->ledger, driver.device, leak->where);
}

void device_memory_merge_leaks(struct memory *memory)
{
    for (size_t i = 0; i < memory->pool_count; i++) {
        struct pool_memory *pool = &memory->pools[i];
        size_t kept = 0;
        for (size_t at = 0; at < pool->leak_count; at++) {
            struct leak leak = pool->leaks[at];
            if (pool->id.kind == POOL_DRIVER && is_reserve(memory, pool->id, &leak)) {
                free(leak.where);
                free(leak.sites.items);
            } else {
                pool->leaks[kept++] = leak;
            }
        }
        pool->leak_count = kept;
    }
}

bool device_memory_is_nested(const struct memory *memory, struct pool_id id)
{
    return (id.kind == POOL_DRIVER || id.kind == POOL_ATB) &&
           memory_find_pool(memory, (struct pool_id){id.device, POOL_TENSOR});
}

bool device_memory_has_counters(const struct memory *memory, struct device device)
{
    return device.kind != DEVICE_CPU &&
           strcmp(device_label(device).text, memory->process->device) == 0;
}

int64_t device_memory_headroom(const struct memory *memory, const struct pool_memory *pool)
{
    const struct process_memory *counters = &memory->counters;
    if (!device_memory_has_counters(memory, pool->id.device) || counters->device_limit_bytes < 0 ||
        counters->device_available_bytes < 0)
        return -1;
    int64_t spare = 0;
    if (pool->point_count) {
        const struct memory_point *last = &pool->points[pool->point_count - 1];
        spare = MAX(saturating_add(last->reserved_bytes, -last->peak_bytes), 0);
    }
    return saturating_add(counters->device_available_bytes, spare);
}
