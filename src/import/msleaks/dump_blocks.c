/* The rows about memory. Whatever their order in time, a block's allocation comes before its free.
 */
#include <stdio.h>
#include <stdlib.h>

#include "import/msleaks/attributes.h"
#include "import/msleaks/call_stacks.h"
#include "import/msleaks/dump.h"
#include "model/driver_modules.h"
#include "model/owners.h"

#define CANN_OWNER "CANN@"
#define MAX_OLDER_FREES (1 << 20)
/* A freed address is remembered for a while, as no block from before the dump can have it. */
#define FREED (1ULL << 62)
#define MAX_REMEMBERED (1 << 18)
/* No allocator gives it out. */
#define UNLISTED_ADDRESS 1

static struct text module_of_owner(struct text owner)
{
    if (!text_starts_with(owner, CANN_OWNER))
        return text_of("");
    struct text name = {owner.data + strlen(CANN_OWNER), owner.size - strlen(CANN_OWNER)};
    const char *next = memchr(name.data, '@', name.size);
    name.size = next ? (size_t)(next - name.data) : name.size;
    for (const struct driver_module *module = driver_modules(); module->name; module++)
        if (text_equal(name, text_of(module->cann_name)))
            return text_of(module->name);
    return name;
}

static uint32_t add_module(struct feed *feed, uint32_t caller, const struct row *row)
{
    const char *plain = driver_module_name((uint64_t)row->module);
    struct text name =
        plain ? text_of(plain) : module_of_owner(attribute_find(row->attributes, "owner"));
    char label[64];
    if (name.size)
        snprintf(label, sizeof label, MODULE_LABEL "%.*s)", (int)MIN(name.size, 40), name.data);
    else if (row->module >= 0)
        snprintf(label, sizeof label, MODULE_LABEL "%u)", (uint32_t)row->module);
    else
        return caller;
    return feed_stack(
        feed, &(struct frame){.caller = caller, .native = true, text_of(label), text_of("")});
}

/* The pool's name alone says nothing. */
static uint32_t add_owner(struct feed *feed, uint32_t caller, const struct row *row)
{
    struct text owner = attribute_find(row->attributes, "owner");
    if (!memchr(owner.data, '@', owner.size))
        return caller;
    char label[160];
    snprintf(label, sizeof label, OWNER_LABEL "%.*s)", (int)MIN(owner.size, 128), owner.data);
    return feed_stack(
        feed, &(struct frame){.caller = caller, .native = true, text_of(label), text_of("")});
}

static uint32_t stack_of(struct feed *feed, const struct row *row)
{
    uint32_t stack = call_stack_add(feed, NO_STACK, row->python_stack, false);
    return call_stack_add(feed, stack, row->native_stack, true);
}

static struct pool_level *level_of(struct lane *lane, int64_t device)
{
    for (size_t i = 0; i < lane->level_count; i++)
        if (lane->levels[i].device == device)
            return &lane->levels[i];
    ARRAY_RESERVE(lane->levels, lane->level_capacity, lane->level_count + 1);
    lane->levels[lane->level_count].device = device;
    return &lane->levels[lane->level_count++];
}

static void follow_level(struct pool_level *level, const struct row *row, const uint64_t *known)
{
    int64_t change = row->kind == ROW_ALLOCATE ? row->bytes : -MAX(row->bytes, 0);
    if (row->kind == ROW_ALLOCATE || (known && *known != FREED)) {
        level->listed_bytes = saturating_add(level->listed_bytes, change);
    } else if (!known && row->bytes > 0 && level->older_count < MAX_OLDER_FREES) {
        ARRAY_RESERVE(level->older_frees, level->older_capacity, level->older_count + 1);
        level->older_frees[level->older_count++] =
            (struct older_free){row->time_ns, row->bytes, row->address};
    }
    if (row->used_bytes < 0) {
        /* Allocated while the recording was paused, and listed when it went on. */
        if (change > 0 && attribute_find(row->attributes, "shadow").size)
            level->shadow_bytes = saturating_add(level->shadow_bytes, change);
        return;
    }
    if (!level->is_known || row->time_ns < level->first_ns) {
        level->first_ns = row->time_ns;
        level->first_bytes = saturating_add(row->used_bytes, -change);
    }
    if (row->time_ns >= level->last_ns) {
        level->last_ns = row->time_ns;
        level->last_bytes = row->used_bytes;
    }
    level->is_known = true;
}

static uint64_t id_key(const struct row *row)
{
    int64_t id = attribute_integer(row->attributes, "allocation_id", -1);
    return id < 0 ? 0 : dump_key(row->pid, id, 0, 0);
}

void dump_take_block(struct dump *dump, const struct row *row)
{
    bool is_drivers = row->pool == POOL_DRIVER || row->pool == POOL_HEAP;
    /* Older releases give the driver's frees no device. */
    uint64_t key = dump_key(row->pid, is_drivers ? -1 : row->device, row->pool, row->address);
    const uint64_t *known = map_find(&dump->blocks, key);
    bool allocates = row->kind == ROW_ALLOCATE;
    int64_t device = known && *known != FREED && !allocates ? (int64_t)*known : row->device;
    struct lane *lane = dump_lane(dump, row, device);
    if (row->pool == POOL_TENSOR && device >= 0)
        follow_level(level_of(lane, device), row, known);
    struct event event = {
        allocates ? EVENT_ALLOCATE : EVENT_FREE, row->thread, .time_ns = row->time_ns,
        .allocation = {{lane_device(lane, device), row->pool}, NO_STACK, row->address, row->bytes}};
    uint64_t id = id_key(row);
    if (allocates) {
        event.allocation.stack = (row->pool == POOL_DRIVER ? add_module : add_owner)(
            lane->feed, stack_of(lane->feed, row), row);
        *map_at(&dump->blocks, key) = (uint64_t)device;
        if (id)
            *map_at(&dump->block_addresses, id) = row->address;
        dump->last_address = row->address;
        dump->last_bytes = (uint64_t)row->bytes;
        lane->has_blocks = true;
    } else {
        *map_at(&dump->blocks, key) = FREED;
        if (dump->blocks.count > MAX_REMEMBERED)
            map_remove(&dump->blocks, key);
        map_remove(&dump->block_addresses, id);
    }
    feed_event(lane->feed, &event);
    /* A CPU keeps no reserve. Early releases give that of one segment, which the use may exceed. */
    if (!is_drivers && event.allocation.pool.device.kind != DEVICE_CPU && row->reserved_bytes >= 0)
        feed_reserved(lane->feed, row->time_ns, event.allocation.pool,
                      MAX(row->reserved_bytes, row->used_bytes));
}

/* The row has the tensor's address, which may lie within its block. */
void dump_take_access(struct dump *dump, const struct row *row)
{
    const uint64_t *by_id = map_find(&dump->block_addresses, id_key(row));
    uint64_t address = row->address;
    if (by_id)
        address = *by_id;
    else if (!id_key(row) && address - dump->last_address < dump->last_bytes)
        address = dump->last_address;
    feed_event(
        dump_lane(dump, row, row->device)->feed,
        &(struct event){EVENT_ACCESS, row->thread, .time_ns = row->time_ns, .access = {address}});
}

void dump_take_failure(struct dump *dump, const struct row *row)
{
    struct lane *lane = dump_lane(dump, row, row->device);
    struct allocation request = {{lane_device(lane, row->device), row->pool},
                                 stack_of(lane->feed, row),
                                 .bytes = MAX(row->bytes, 0)};
    feed_event(lane->feed, &(struct event){EVENT_OUT_OF_MEMORY, row->thread,
                                           .time_ns = row->time_ns, .allocation = request});
}

static int by_time(const void *left, const void *right)
{
    const struct older_free *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns);
}

/* What the pool held before its first row. Some of it shows when it is freed. */
static void finish_level(const struct lane *lane, struct pool_level *level)
{
    struct process *process = feed_process(lane->feed);
    struct allocation block = {{lane_device(lane, level->device), POOL_TENSOR}};
    int64_t unlisted = MAX(saturating_add(level->first_bytes, -level->shadow_bytes), 0);
    struct map taken = {0};
    if (level->older_count)
        qsort(level->older_frees, level->older_count, sizeof *level->older_frees, by_time);
    for (size_t i = 0; i < level->older_count; i++) {
        block.address = level->older_frees[i].address;
        block.bytes = level->older_frees[i].bytes;
        if (block.bytes > unlisted || (*map_at(&taken, block.address))++)
            continue;
        feed_older_block(lane->feed, &block);
        unlisted -= block.bytes;
    }
    if (unlisted) {
        feed_older_block(lane->feed,
                         &(struct allocation){block.pool, NO_STACK, UNLISTED_ADDRESS, unlisted});
        process_note(process,
                     "The dump does not list %s of tensors that were live before it began. They "
                     "count as one block.",
                     bytes_label(unlisted).text);
    }
    if (level->is_known && saturating_add(level->listed_bytes, unlisted) != level->last_bytes)
        process_note(process,
                     "The dump's tensors do not add up to its last 'used', %s. It may hold only "
                     "some steps or events, so live bytes may be off.",
                     bytes_label(level->last_bytes).text);
    map_free(&taken);
    free(level->older_frees);
}

void dump_finish_blocks(struct lane *lane)
{
    if (lane->device < 0 && lane->level_count)
        lane->device = lane->levels[0].device;
    for (size_t i = 0; i < lane->level_count; i++)
        finish_level(lane, &lane->levels[i]);
    free(lane->levels);
}
