#include "export/memory_flame.h"

#include <inttypes.h>

#include "analysis/device_memory.h"

/* Reads the run or its baseline. */
struct gatherer {
    struct flame_graph *flame;
    const struct export_request *request;
    enum flame_side side;
    struct buffer name;

    bool has_pool[POOL_COUNT], has_bytes, has_doubtful_leaks;
};

static uint32_t node_of_site(struct gatherer *gatherer, const struct memory *memory,
                             const struct site_id *site)
{
    buffer_printf(&gatherer->name, "rank %" PRId64 " %s %s", memory->process->rank,
                  device_label(site->pool.device).text, pool_name(site->pool.kind));
    struct flame *tree = &gatherer->flame->tree;
    uint32_t root = flame_child(tree, NO_FLAME_NODE, buffer_text(&gatherer->name));
    gatherer->name.size = 0;
    return flame_stack(tree, root, &memory->ledger.stacks, site->stack);
}

static void add_holdings(struct gatherer *gatherer, const struct memory *memory,
                         const struct holdings *holdings)
{
    for (size_t i = 0; i < holdings->count; i++) {
        const struct holding *holding = &holdings->items[i];
        if (holding->bytes <= 0)
            continue;
        uint32_t node = node_of_site(gatherer, memory, &memory->ledger.sites[holding->site].id);
        int64_t *bytes = &gatherer->flame->tree.nodes[node].amounts[gatherer->side];
        *bytes = saturating_add(*bytes, holding->bytes);
        gatherer->has_bytes = true;
    }
}

static void add_pool(struct gatherer *gatherer, const struct memory *memory,
                     const struct pool_memory *pool)
{
    const struct export_request *request = gatherer->request;
    gatherer->has_pool[pool->id.kind] = true;
    if (request->pool != EVERY_POOL && request->pool != (int)pool->id.kind)
        return;
    if (request->view == VIEW_LEAKED) {
        for (size_t i = 0; i < pool->leak_count; i++)
            add_holdings(gatherer, memory, &pool->leaks[i].sites);
        gatherer->has_doubtful_leaks |= pool->doubtful_leaks > 0;
        return;
    }
    if (request->pool == EVERY_POOL && device_memory_is_nested(memory, pool->id))
        return;
    const struct holdings *holdings = request->view == VIEW_PEAK ? &pool->peak : &pool->end;
    add_holdings(gatherer, memory, holdings);
    if (holdings->count && holdings->step != NO_STEP)
        number_set_add(&gatherer->flame->steps[gatherer->side], holdings->step);
}

static void explain_emptiness(const struct gatherer *gatherer, struct buffer *out)
{
    const struct export_request *request = gatherer->request;
    struct buffer pools = {0};
    for (int kind = 0; kind < POOL_COUNT; kind++)
        if (gatherer->has_pool[kind])
            buffer_printf(&pools, "%s%s", pools.size ? ", " : "", pool_name(kind));

    if (!pools.size)
        buffer_add_string(out, "No allocation was recorded for the chosen ranks and steps.");
    else if (request->pool != EVERY_POOL && !gatherer->has_pool[request->pool])
        buffer_printf(out, "No %s pool was recorded; the run has: %s.", pool_name(request->pool),
                      buffer_string(&pools));
    else if (request->view != VIEW_LEAKED)
        buffer_add_string(out, "No memory was live in the chosen steps.");
    else if (gatherer->has_doubtful_leaks)
        buffer_add_string(out, "No leak is certain: lost events could explain what grew.");
    else
        buffer_add_string(out, "No leak was found in the chosen steps.");
    buffer_free(&pools);
}

void memory_flame_gather(struct flame_graph *flame, const struct export_request *request,
                         enum flame_side side, struct buffer *why_empty)
{
    const struct run_part *part = side == FLAME_RUN ? &request->run : &request->baseline;
    struct gatherer gatherer = {flame, request, side};
    for (size_t i = 0; i < part->source->process_count; i++) {
        const struct process *process = &part->source->processes[i];
        if (process->role != ROLE_RANK || !selection_has_rank(part->selection, process->rank))
            continue;
        struct memory memory = {0};
        memory_read(&memory, part->source, process, part->selection);
        for (size_t pool = 0; pool < memory.pool_count; pool++)
            add_pool(&gatherer, &memory, &memory.pools[pool]);
        memory_free(&memory);
    }
    if (!gatherer.has_bytes)
        explain_emptiness(&gatherer, why_empty);
    buffer_free(&gatherer.name);
}
