/* The rows about memory. As in msLeaks, an allocation is written once the block's fate is known. */
#include "analysis/holders.h"
#include "export/msleaks/dumper.h"
#include "model/driver_modules.h"

/* A job that catches the error may fail without end. */
#define MAX_DETAILED_FAILURES 100

const char *msleaks_pool_name(const struct process *process, enum pool pool)
{
    static const char *const names[POOL_COUNT] = {"PTA", "PTA_WORKSPACE", "HAL", "HOST", "ATB"};
    bool is_mindspore = text_starts_with(text_of(process->facts.framework), "MindSpore");
    return pool == POOL_TENSOR && is_mindspore ? "MINDSPORE" : names[pool];
}

static const char *pool_type(const struct dumper *dumper, const struct allocation *block)
{
    return msleaks_pool_name(dumper->memory->process, block->pool.kind);
}

static int64_t device_of(const struct dumper *dumper, const struct allocation *block)
{
    return home_device_number(dumper->home, block->pool);
}

static bool is_wanted(const struct dumper *dumper, const struct allocation *block)
{
    return msleaks_wants_device(dumper->options, dumper->home, device_of(dumper, block));
}

static void add_stacks(struct dumper *dumper, uint32_t stack)
{
    int64_t python = dumper->options->python_depth, native = dumper->options->native_depth;
    const struct stacks *stacks = &dumper->lives.ledger.stacks;
    for (struct frame frame; (python > 0 || native > 0) && stacks_frame(stacks, stack, &frame);
         stack = frame.caller) {
        int file_size = (int)frame.file.size, function_size = (int)frame.function.size;
        if (!frame.native && python-- > 0)
            buffer_printf(&dumper->file->python_stack, "%.*s(%u): %.*s\n", file_size,
                          frame.file.data, frame.line, function_size, frame.function.data);
        else if (frame.native && file_size && native-- > 0)
            buffer_printf(&dumper->file->native_stack, "%.*s(%.*s)\n", file_size, frame.file.data,
                          function_size, frame.function.data);
    }
}

/* The same stack also makes scratch space, which is gone too soon to be any of these. */
static const char *tensor_label(const struct dumper *dumper, const struct life *life)
{
    const uint64_t *use = map_find(&dumper->uses, life->block.stack);
    if (use && *use == USE_WEIGHTS && life->outlived_step)
        return "@weight";
    if (use && *use == USE_OPTIMIZER_STATE && life->outlived_step)
        return "@optimizer_state";
    if (use && *use == USE_GRADIENTS && (life->outlived_step || !life->died_in_operator))
        return "@gradient";
    return life->is_from_operator ? "@ops" : "";
}

static void add_owner(struct dumper *dumper, const struct life *life)
{
    if (life->block.pool.kind != POOL_DRIVER)
        return msleaks_file_attribute(
            dumper->file, "owner", "%s%s", pool_type(dumper, &life->block),
            life->block.pool.kind == POOL_TENSOR ? tensor_label(dumper, life) : "");
    struct text name = stacks_module(&dumper->lives.ledger.stacks, life->block.stack);
    const struct driver_module *module = driver_modules();
    while (module->name && !text_equal(name, text_of(module->name)))
        module++;
    msleaks_file_attribute(dumper->file, "owner", "CANN@%s", module->cann_name ?: "UNKNOWN");
}

static void add_wastes(struct dumper *dumper, const struct life *life)
{
    struct buffer names = {0};
    for (int waste = 0; waste < WASTE_COUNT; waste++)
        if (life->wasted_calls[waste])
            buffer_printf(&names, "%s%s", names.size ? "," : "", waste_name(waste));
    if (names.size)
        msleaks_file_attribute(dumper->file, "inefficient_type", "%s", buffer_string(&names));
    buffer_free(&names);
}

/* `number` is 0 for a block from before the dump. */
static struct msleaks_row begin_row(struct dumper *dumper, const struct allocation *block,
                                    int64_t number)
{
    if (number)
        msleaks_file_attribute(dumper->file, "allocation_id", "%" PRId64, number);
    msleaks_file_attribute(dumper->file, "addr", "0x%016" PRIx64, block->address);
    msleaks_file_attribute(dumper->file, "size", "%" PRId64, block->bytes);
    return (struct msleaks_row){.type = pool_type(dumper, block),
                                .device = device_of(dumper, block),
                                .has_address = true,
                                .address = block->address};
}

static void add_level(struct dumper *dumper, const struct allocation *block, int64_t used_bytes,
                      int64_t reserved_bytes)
{
    if (block->pool.kind == POOL_DRIVER)
        return;
    msleaks_file_attribute(dumper->file, "total", "%" PRId64, MAX(reserved_bytes, used_bytes));
    msleaks_file_attribute(dumper->file, "used", "%" PRId64, used_bytes);
}

static void put_free(struct dumper *dumper, const struct event *event, int64_t number)
{
    const struct allocation *block = &event->allocation;
    dumper->free_is_written = true;
    if (!dumper->options->frees || !is_wanted(dumper, block) ||
        !selection_has_step(dumper->selection, event->step))
        return;
    const struct pool_totals *pool = block_lives_pool(&dumper->lives, block->pool);
    struct msleaks_row row = begin_row(dumper, block, number);
    add_level(dumper, block, pool->live_bytes, pool->reserved_bytes);
    row.event = "FREE";
    row.time_ns = event->time_ns;
    row.thread = event->thread;
    msleaks_file_put(dumper->file, row);
}

static void put_life(void *context, const struct life *life, const struct event *end)
{
    struct dumper *dumper = context;
    if (life->tag && dumper->options->allocations) {
        struct msleaks_row row = begin_row(dumper, &life->block, life->number);
        add_level(dumper, &life->block, life->pool_bytes, life->reserved_bytes);
        if (dumper->options->owners)
            add_owner(dumper, life);
        if (dumper->options->wastes)
            add_wastes(dumper, life);
        add_stacks(dumper, life->block.stack);
        row.event = "MALLOC";
        row.id = life->tag;
        row.time_ns = life->time_ns;
        row.thread = life->thread;
        msleaks_file_put(dumper->file, row);
    }
    if (end)
        put_free(dumper, end, life->number);
}

static void put_access(struct dumper *dumper, const struct life *life, const struct event *event)
{
    const struct operator_calls *calls = &dumper->lives.calls;
    const struct operator_call *call = dumper->lives.call;
    struct msleaks_row row = begin_row(dumper, &life->block, life->number);
    msleaks_file_attribute(dumper->file, "type", "%s", row.type);
    if (call)
        row.name = table_text(&calls->names,
                              call->outer == NO_SLOT ? call->name : calls->open[call->outer].name);
    row.event = "ACCESS";
    row.type = "UNKNOWN";
    row.time_ns = event->time_ns;
    row.thread = event->thread;
    msleaks_file_put(dumper->file, row);
}

static int newest_first(const void *left, const void *right)
{
    const struct life *a = left, *b = right;
    return COMPARE(b->number, a->number);
}

static int largest_first(const void *left, const void *right)
{
    const struct life *a = left, *b = right;
    if (a->block.bytes != b->block.bytes)
        return a->block.bytes > b->block.bytes ? -1 : 1;
    return newest_first(left, right);
}

static void put_held(struct dumper *dumper, const struct life *held, size_t count,
                     struct msleaks_row row)
{
    for (size_t i = 0; i < MIN(count, (size_t)dumper->options->oom_blocks); i++) {
        msleaks_file_attribute(dumper->file, "pool", "%s", pool_type(dumper, &held[i].block));
        msleaks_file_attribute(dumper->file, "ptr", "0x%016" PRIx64, held[i].block.address);
        msleaks_file_attribute(dumper->file, "size", "%" PRId64, held[i].block.bytes);
        msleaks_file_attribute(dumper->file, "timestamp", "%" PRId64, held[i].time_ns);
        add_stacks(dumper, held[i].block.stack);
        msleaks_file_put(dumper->file, row);
    }
}

static void put_failure(struct dumper *dumper, const struct event *event)
{
    const struct allocation *request = &event->allocation;
    struct msleaks_row row = {"OOM_DETAIL",           "OOM_TRIGGER",
                              text_of("OOM_Trigger"), .time_ns = event->time_ns,
                              event->thread,          device_of(dumper, request)};
    msleaks_file_attribute(dumper->file, "pool", "%s", pool_type(dumper, request));
    msleaks_file_attribute(dumper->file, "req_size", "%" PRId64, request->bytes);
    add_stacks(dumper, request->stack);
    msleaks_file_put(dumper->file, row);
    if (dumper->failures++ >= MAX_DETAILED_FAILURES)
        return;
    const struct block_lives *lives = &dumper->lives;
    struct life *held = xcalloc(lives->count, sizeof *held);
    size_t count = 0;
    /* One from before a step without detail may have been freed unseen. */
    for (const struct life *life = lives->items; life < lives->items + lives->count; life++)
        if (life->is_live && life->number > lives->unsure_blocks &&
            device_of(dumper, &life->block) == row.device)
            held[count++] = *life;
    qsort(held, count, sizeof *held, newest_first);
    row.type = "OOM_RECENT_ALLOC";
    row.name = text_of("OOM_RecentAlloc");
    put_held(dumper, held, count, row);
    qsort(held, count, sizeof *held, largest_first);
    row.type = "OOM_TOP_ALLOC";
    row.name = text_of("OOM_TopAlloc");
    put_held(dumper, held, count, row);
    free(held);
}

void dumper_begin_memory(struct dumper *dumper)
{
    const struct ledger *ledger = &dumper->memory->ledger;
    dumper->lives = (struct block_lives){put_life, dumper};
    for (const struct site *site = ledger->sites; site < ledger->sites + ledger->site_count;
         site++) {
        if (site->id.pool.kind != POOL_TENSOR)
            continue;
        /* Blocks that turn out to be weights leave a site of no such use behind. */
        uint64_t use = site_use(&ledger->stacks, site->id);
        const uint64_t *known = map_find(&dumper->uses, site->id.stack);
        if (!known || use < *known)
            *map_at(&dumper->uses, site->id.stack) = use;
    }
}

void dumper_take_memory(struct dumper *dumper, const struct event *event)
{
    const struct allocation *block = &event->allocation;
    dumper->free_is_written = false;
    struct life *life = block_lives_take(&dumper->lives, event);
    bool is_chosen = selection_has_step(dumper->selection, event->step);
    if (event->kind == EVENT_ALLOCATE && life && is_chosen && is_wanted(dumper, block)) {
        life->tag = ++dumper->file->last_id;
        if (block->pool.kind == POOL_TENSOR)
            operator_calls_charge(&dumper->lives.calls, dumper->lives.call, block->bytes);
    } else if (event->kind == EVENT_FREE && !dumper->free_is_written) {
        put_free(dumper, event, 0);
    } else if (event->kind == EVENT_ACCESS && life && life->tag && is_chosen &&
               dumper->options->accesses) {
        put_access(dumper, life, event);
    } else if (event->kind == EVENT_OUT_OF_MEMORY && !block->address &&
               dumper->options->oom_blocks && is_wanted(dumper, block)) {
        put_failure(dumper, event);
    }
}

void dumper_finish_memory(struct dumper *dumper)
{
    block_lives_finish(&dumper->lives);
    map_free(&dumper->uses);
}
