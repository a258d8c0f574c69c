#include "export/memory_flame.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/memory.h"

/* Reads the run or its baseline. */
struct gatherer {
    struct memory_flame *flame;
    const struct export_request *request;
    enum flame_side side;
    struct buffer name;
    uint32_t *path; /* of one stack, innermost first */
    size_t path_capacity;

    bool has_pool[POOL_COUNT], has_bytes, has_doubtful_leaks;
};

static uint32_t named_child(struct gatherer *gatherer, uint32_t parent)
{
    uint32_t node = flame_child(&gatherer->flame->tree, parent, buffer_text(&gatherer->name));
    gatherer->name.size = 0;
    return node;
}

static uint32_t node_of_site(struct gatherer *gatherer, const struct memory *memory,
                             const struct site_id *site)
{
    buffer_printf(&gatherer->name, "rank %" PRId64 " %s %s", memory->process->rank,
                  device_label(site->pool.device).text, pool_name(site->pool.kind));
    uint32_t node = named_child(gatherer, NO_FLAME_NODE);

    const struct stacks *stacks = &memory->ledger.stacks;
    struct frame frame;
    size_t depth = 0;
    for (uint32_t stack = site->stack; stacks_frame(stacks, stack, &frame); stack = frame.caller) {
        ARRAY_RESERVE(gatherer->path, gatherer->path_capacity, depth + 1);
        gatherer->path[depth++] = stack;
    }
    if (!depth)
        return flame_child(&gatherer->flame->tree, node, text_of("(no stack)"));
    while (depth-- && stacks_frame(stacks, gatherer->path[depth], &frame)) {
        frame_describe(&frame, &gatherer->name);
        node = named_child(gatherer, node);
    }
    return node;
}

static void add_holdings(struct gatherer *gatherer, const struct memory *memory,
                         const struct holdings *holdings)
{
    for (size_t i = 0; i < holdings->count; i++) {
        const struct holding *holding = &holdings->items[i];
        if (holding->bytes <= 0)
            continue;
        uint32_t node = node_of_site(gatherer, memory, &memory->ledger.sites[holding->site].id);
        int64_t *bytes = &gatherer->flame->tree.nodes[node].bytes[gatherer->side];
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

static void gather(struct memory_flame *flame, const struct export_request *request,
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
    if (!gatherer.has_bytes) {
        explain_emptiness(&gatherer, why_empty);
        notes_add(&part->source->notes, "%s", buffer_string(why_empty));
    }
    caveats_note(part->source, part->selection);
    buffer_free(&gatherer.name);
    free(gatherer.path);
}

static void gather_baseline(struct memory_flame *flame, const struct export_request *request)
{
    struct buffer why_empty = {0};
    gather(flame, request, FLAME_BASELINE, &why_empty);
    buffer_free(&why_empty);
    struct notes *notes = &request->run.source->notes, *own = &request->baseline.source->notes;
    for (size_t i = 0; i < notes_count(own); i++) {
        struct text line = notes_line(own, i);
        if (table_find(&notes->lines, line) == TABLE_MISSING)
            notes_add(notes, "In the baseline: %.*s", (int)line.size, line.data);
    }
}

void memory_flame_read(struct memory_flame *flame, const struct export_request *request)
{
    gather(flame, request, FLAME_RUN, &flame->why_empty);
    if (request->baseline.source)
        gather_baseline(flame, request);
}

void memory_flame_free(struct memory_flame *flame)
{
    flame_free(&flame->tree);
    for (size_t side = 0; side < FLAME_SIDE_COUNT; side++)
        number_set_free(&flame->steps[side]);
    buffer_free(&flame->why_empty);
}
