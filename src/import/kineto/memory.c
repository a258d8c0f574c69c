#include "import/kineto/memory.h"

#include <stdlib.h>

#include "base/alloc.h"

#define MAX_FIRST_USES (1 << 18)
#define LARGEST_DEVICE 4095
/* Stands for all the older blocks that were never freed. */
#define UNKNOWN_ADDRESS 1

/* c10::DeviceType */
enum { TORCH_CPU = 0, TORCH_MKLDNN = 2, TORCH_IDEEP = 5, TORCH_PRIVATE_USE = 20 };

static struct pool_id pool_of(const struct kineto_record *record)
{
    int64_t type = kineto_number(record, "Device Type", TORCH_CPU);
    int64_t index = kineto_number(record, "Device Id", 0);
    if (type == TORCH_CPU || type == TORCH_MKLDNN || type == TORCH_IDEEP)
        return (struct pool_id){{DEVICE_CPU}, POOL_TENSOR};
    return (struct pool_id){{type == TORCH_PRIVATE_USE ? DEVICE_NPU : DEVICE_CUDA,
                             index >= 0 && index <= LARGEST_DEVICE ? (uint32_t)index : 0},
                            POOL_TENSOR};
}

/* Releases differ in whether they write it with a sign. */
static uint64_t address_of(const struct kineto_record *record)
{
    struct json_value value = trace_arg(record->event, "Addr");
    int64_t address = 0;
    if (json_to_integer(value, &address) || value.kind != JSON_NUMBER)
        return (uint64_t)address;
    char digits[24];
    text_copy(digits, sizeof digits, value.text);
    return strtoull(digits, NULL, 10);
}

static void remember(struct kineto_memory *memory, const struct kineto_record *record,
                     const struct allocation *block, int64_t change)
{
    size_t pool = 0;
    while (pool < memory->pool_count && !pool_id_equal(memory->pools[pool].id, block->pool))
        pool++;
    if (pool == KINETO_MAX_POOLS)
        return;
    if (pool == memory->pool_count || record->begin_ns < memory->pools[pool].first_ns) {
        int64_t total = kineto_number(record, "Total Allocated", change);
        memory->pools[pool] =
            (struct kineto_pool){block->pool, record->begin_ns, saturating_add(total, -change)};
        memory->pool_count = MAX(memory->pool_count, pool + 1);
    }
    struct first_use use = {block->address, record->begin_ns, change, pool};
    uint64_t key = block->address ^ (uint64_t)pool << 56;
    const uint64_t *index = map_find(&memory->uses_by_address, key);
    if (index && use.time_ns < memory->uses[*index].time_ns)
        memory->uses[*index] = use;
    if (index || memory->use_count == MAX_FIRST_USES)
        return;
    *map_at(&memory->uses_by_address, key) = memory->use_count;
    ARRAY_RESERVE(memory->uses, memory->use_capacity, memory->use_count + 1);
    memory->uses[memory->use_count++] = use;
}

void kineto_memory_take(struct kineto_memory *memory, const struct kineto_record *record,
                        bool has_failed)
{
    int64_t change = kineto_number(record, "Bytes", 0);
    struct allocation block = {pool_of(record), .address = address_of(record),
                               .bytes = llabs(change)};
    if (!change)
        return;
    if (!has_failed && !block.address)
        return process_note(feed_process(record->feed),
                            "Memory is left out: this PyTorch profiler wrote no addresses.");
    if (block.pool.device.kind != DEVICE_CPU)
        feed_reserved(record->feed, record->begin_ns, block.pool,
                      kineto_number(record, "Total Reserved", -1));
    enum event_kind kind = has_failed   ? EVENT_OUT_OF_MEMORY
                           : change > 0 ? EVENT_ALLOCATE
                                        : EVENT_FREE;
    feed_event(record->feed, &(struct event){kind, record->thread, .time_ns = record->begin_ns,
                                             .allocation = block});
    remember(memory, record, &block, has_failed ? 0 : change);
}

void kineto_memory_feed_older(struct kineto_memory *memory, struct feed *feed)
{
    for (const struct first_use *use = memory->uses; use < memory->uses + memory->use_count;
         use++) {
        struct kineto_pool *pool = &memory->pools[use->pool];
        if (use->bytes >= 0)
            continue;
        feed_older_block(feed, &(struct allocation){pool->id, NO_STACK, use->address, -use->bytes});
        pool->older_bytes = saturating_add(pool->older_bytes, use->bytes);
    }
    for (size_t i = 0; i < memory->pool_count; i++)
        if (memory->pools[i].older_bytes > 0)
            feed_older_block(feed,
                             &(struct allocation){memory->pools[i].id, NO_STACK, UNKNOWN_ADDRESS,
                                                  memory->pools[i].older_bytes});
}

void kineto_memory_free(struct kineto_memory *memory)
{
    free(memory->uses);
    map_free(&memory->uses_by_address);
}
