#include "analysis/holders.h"

#include <stdlib.h>

#include "model/owners.h"

const char *use_name(enum use use)
{
    static const char *const names[USE_COUNT] = {"weights", "gradients", "optimizer_state",
                                                 "activations", "other"};
    return names[use];
}

enum use site_use(const struct stacks *stacks, struct site_id id)
{
    if (id.weights || stacks_owner_holds(stacks, id.stack, "@weight"))
        return USE_WEIGHTS;
    if (stacks_owner_holds(stacks, id.stack, "@gradient"))
        return USE_GRADIENTS;
    if (stacks_owner_holds(stacks, id.stack, "@optimizer_state"))
        return USE_OPTIMIZER_STATE;
    /* DDP makes its buckets in its constructor, and again in the second forward pass. */
    if (stacks_is_in_file(stacks, id.stack, "/torch/nn/parallel/distributed.py"))
        return USE_GRADIENTS;
    if (id.phase == PHASE_NONE &&
        stacks_passes_through(stacks, id.stack, "/torch/optim/optimizer.py"))
        return USE_OPTIMIZER_STATE; /* from load_state_dict */
    return id.phase == PHASE_BACKWARD    ? USE_GRADIENTS
           : id.phase == PHASE_OPTIMIZER ? USE_OPTIMIZER_STATE
           : id.phase == PHASE_FORWARD   ? USE_ACTIVATIONS
                                         : USE_OTHER;
}

static void add_to_uses(struct holders *holders, enum use use, const struct holding *holding)
{
    /* What the optimizer has let go by the step's end was scratch space, and no state. */
    int64_t bytes =
        use == USE_OPTIMIZER_STATE ? MIN(holding->bytes, holding->kept_bytes) : holding->bytes;
    int64_t *uses = holders->bytes_by_use;
    uses[use] = saturating_add(uses[use], bytes);
    uses[USE_OTHER] = saturating_add(uses[USE_OTHER], holding->bytes - bytes);
}

static void add_to_line(struct holder *line, uint32_t stack, const struct holding *holding)
{
    if (holding->bytes > line->stack_bytes) {
        line->stack = stack;
        line->stack_bytes = holding->bytes;
    }
    line->since_step =
        line->bytes ? MIN(line->since_step, holding->since_step) : holding->since_step;
    line->bytes = saturating_add(line->bytes, holding->bytes);
    line->blocks = holding->blocks < 0 ? -1 : saturating_add(line->blocks, holding->blocks);
}

static int by_bytes(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : text_compare(a->where, b->where);
}

static void add_module(const struct stacks *stacks, uint32_t stack, struct buffer *name)
{
    struct text module = stacks_module(stacks, stack);
    module = module.size ? module : text_of(MODULE_UNKNOWN);
    buffer_add(name, module.data, module.size);
}

static void add_line(const struct stacks *stacks, uint32_t stack, struct buffer *name)
{
    if (!stacks_where(stacks, stack, name))
        buffer_add_string(name, NO_PYTHON_STACK);
}

static void group(struct holders *holders, const struct ledger *ledger,
                  const struct holdings *holdings,
                  void (*add_name)(const struct stacks *, uint32_t, struct buffer *))
{
    *holders = (struct holders){xcalloc(holdings->count, sizeof *holders->lines)};
    struct buffer where = {0};
    for (size_t i = 0; i < holdings->count; i++) {
        const struct holding *holding = &holdings->items[i];
        struct site_id id = ledger->sites[holding->site].id;
        where.size = 0;
        add_name(&ledger->stacks, id.stack, &where);
        add_to_line(&holders->lines[table_add(&holders->names, buffer_text(&where))], id.stack,
                    holding);
        add_to_uses(holders, site_use(&ledger->stacks, id), holding);
    }
    buffer_free(&where);
    holders->count = holders->names.count;
    for (uint32_t i = 0; i < holders->count; i++)
        holders->lines[i].where = table_text(&holders->names, i);
    qsort(holders->lines, holders->count, sizeof *holders->lines, by_bytes);
}

void holders_make(struct holders *holders, const struct ledger *ledger,
                  const struct holdings *holdings)
{
    group(holders, ledger, holdings, add_line);
}

static void add_library_frame(const struct stacks *stacks, uint32_t stack, struct buffer *name)
{
    stacks_within(stacks, stack, name);
}

void holders_within(struct holders *holders, const struct ledger *ledger,
                    const struct holdings *holdings, struct text line)
{
    struct holdings inside = {0};
    struct buffer name = {0};
    for (size_t i = 0; i < holdings->count; i++) {
        uint32_t stack = ledger->sites[holdings->items[i].site].id.stack;
        name.size = 0;
        add_line(&ledger->stacks, stack, &name);
        if (text_equal(buffer_text(&name), line) && stacks_within(&ledger->stacks, stack, &name)) {
            ARRAY_RESERVE(inside.items, inside.capacity, inside.count + 1);
            inside.items[inside.count++] = holdings->items[i];
        }
    }
    group(holders, ledger, &inside, add_library_frame);
    buffer_free(&name);
    free(inside.items);
}

void holders_by_module(struct holders *holders, const struct ledger *ledger,
                       const struct holdings *holdings)
{
    group(holders, ledger, holdings, add_module);
}

void holders_free(struct holders *holders)
{
    free(holders->lines);
    table_free(&holders->names);
}
