#include "import/ascend/pools.h"

#include <stdlib.h>

#include "base/map.h"

#define MAX_DEVICES 64
#define MAX_UNLISTED 1024
#define LARGEST_AMOUNT (1LL << 50)
/* Less than the allocators' smallest block is only rounding. */
#define SMALLEST_BLOCK 512

/* At one time, in this order. */
enum entry_kind { ENTRY_READING, ENTRY_ALLOCATION, ENTRY_FREE };

struct entry {
    struct pool_reading reading;
    uint64_t address;
    int64_t bytes;
    uint32_t stack, kind;
};

struct ledger {
    struct pool_id id;
    bool has_begun;
    int64_t listed, older, unlisted; /* bytes that are live */
    int64_t reserved, changed_ns;
    struct pool_reading last;
    struct allocation *blocks; /* the unlisted ones */
    size_t count, capacity;
};

struct audit {
    struct pools *pools;
    struct feed *feed;
    uint32_t thread, older_stack, unlisted_stack;
    bool has_older;
    struct map component_of; /* by address, of the live blocks that are workspace after all */
    struct ledger ledgers[MAX_DEVICES][COMPONENT_COUNT];
};

enum component component_parse(struct text name)
{
    if (text_equal(name, text_of("PTA")) || text_equal(name, text_of("MindSpore")))
        return COMPONENT_TENSORS;
    if (text_equal(name, text_of("GE")))
        return COMPONENT_GRAPH_ENGINE;
    return text_equal(name, text_of("WORKSPACE")) ? COMPONENT_WORKSPACE : COMPONENT_COUNT;
}

static void add_entry(struct pools *pools, int64_t time_ns, const struct entry *entry)
{
    const struct pool_reading *reading = &entry->reading;
    if (!time_is_plausible(time_ns) || reading->device >= MAX_DEVICES ||
        reading->component == COMPONENT_COUNT || reading->allocated > LARGEST_AMOUNT ||
        reading->reserved > LARGEST_AMOUNT)
        return;
    pools->has_entries = true;
    spool_add(
        &pools->spool, 0,
        (struct spool_record){(uint64_t)time_ns, entry->kind, {(char *)entry, sizeof *entry}});
}

static uint32_t stack_named(struct feed *feed, struct text name)
{
    return feed_stack(feed, &(struct frame){.function = name, .native = true, .file = text_of("")});
}

void pools_add_block(struct pools *pools, struct feed *feed, struct text operator_name,
                     struct pool_reading after, int64_t bytes, int64_t release_ns)
{
    /* A row for the release of an older block shows in the totals anyway. */
    if (after.time_ns < 0 || bytes <= 0 || bytes > LARGEST_AMOUNT)
        return;
    pools->lists_blocks[after.component] = true;
    struct entry entry = {after, ++pools->addresses, bytes,
                          operator_name.size ? stack_named(feed, operator_name) : NO_STACK,
                          ENTRY_ALLOCATION};
    add_entry(pools, after.time_ns, &entry);
    entry.kind = ENTRY_FREE;
    if (release_ns >= 0)
        add_entry(pools, MAX(release_ns, after.time_ns), &entry);
}

void pools_add_reading(struct pools *pools, struct pool_reading reading)
{
    add_entry(pools, reading.time_ns, &(struct entry){reading, .kind = ENTRY_READING});
}

static void feed_block(struct audit *audit, enum event_kind kind, int64_t time_ns,
                       struct allocation block)
{
    feed_event(audit->feed,
               &(struct event){kind, audit->thread, .time_ns = time_ns, .allocation = block});
}

static struct allocation take_older(struct audit *audit, struct ledger *ledger, int64_t bytes)
{
    struct allocation block = {ledger->id, audit->older_stack, ++audit->pools->addresses, bytes};
    feed_older_block(audit->feed, &block);
    ledger->older -= bytes;
    audit->has_older = true;
    return block;
}

static int64_t free_unlisted(struct audit *audit, struct ledger *ledger, size_t index,
                             int64_t time_ns)
{
    struct allocation block = ledger->blocks[index];
    ledger->blocks[index] = ledger->blocks[--ledger->count];
    ledger->unlisted -= block.bytes;
    feed_block(audit, EVENT_FREE, time_ns, block);
    return block.bytes;
}

static void grow(struct audit *audit, struct ledger *ledger, int64_t bytes, int64_t time_ns)
{
    if (ledger->count == MAX_UNLISTED)
        bytes += free_unlisted(audit, ledger, ledger->count - 1, time_ns);
    struct allocation block = {ledger->id, audit->unlisted_stack, ++audit->pools->addresses, bytes};
    ARRAY_RESERVE(ledger->blocks, ledger->capacity, ledger->count + 1);
    ledger->blocks[ledger->count++] = block;
    ledger->unlisted += bytes;
    feed_block(audit, EVENT_ALLOCATE, time_ns, block);
}

static void shrink(struct audit *audit, struct ledger *ledger, int64_t bytes, int64_t time_ns)
{
    for (size_t i = ledger->count; bytes && i-- > 0;)
        if (ledger->blocks[i].bytes == bytes)
            bytes -= free_unlisted(audit, ledger, i, time_ns);
    int64_t of_older = MIN(bytes, ledger->older);
    if (of_older)
        feed_block(audit, EVENT_FREE, time_ns, take_older(audit, ledger, of_older));
    for (bytes -= of_older; bytes > 0 && ledger->count;)
        bytes -= free_unlisted(audit, ledger, ledger->count - 1, time_ns);
    if (bytes < 0)
        grow(audit, ledger, -bytes, time_ns);
}

static void settle(struct audit *audit, struct ledger *ledger, int64_t total, int64_t time_ns)
{
    if (total < 0)
        return;
    int64_t change = MAX(total - ledger->listed, 0) - ledger->older - ledger->unlisted;
    if (llabs(change) < SMALLEST_BLOCK)
        change = 0;
    if (!ledger->has_begun)
        ledger->older = change;
    else if (change > 0)
        grow(audit, ledger, change, time_ns);
    else if (change < 0)
        shrink(audit, ledger, -change, time_ns);
    ledger->has_begun = true;
}

static void reserve(struct audit *audit, const struct pool_reading *reading)
{
    struct ledger *all = audit->ledgers[reading->device], *ledger = &all[reading->component];
    if (reading->reserved < 0 || reading->reserved == ledger->reserved)
        return;
    ledger->reserved = reading->reserved;
    feed_reserved(audit->feed, reading->time_ns, ledger->id,
                  reading->component == COMPONENT_TENSORS
                      ? ledger->reserved
                      : all[COMPONENT_GRAPH_ENGINE].reserved + all[COMPONENT_WORKSPACE].reserved);
}

static void take_allocation(struct audit *audit, struct entry *entry)
{
    struct pool_reading *after = &entry->reading;
    struct ledger *all = audit->ledgers[after->device];
    /* Only the reading that was taken with a block says that it is workspace. */
    if (after->component == COMPONENT_TENSORS &&
        all[COMPONENT_WORKSPACE].last.time_ns == after->time_ns) {
        after->component = COMPONENT_WORKSPACE;
        *map_at(&audit->component_of, entry->address) = COMPONENT_WORKSPACE;
    }
    struct ledger *ledger = &all[after->component];
    ledger->listed = saturating_add(ledger->listed, entry->bytes);
    ledger->changed_ns = after->time_ns;
    settle(audit, ledger, after->allocated, after->time_ns);
    reserve(audit, after);
    feed_block(audit, EVENT_ALLOCATE, after->time_ns,
               (struct allocation){ledger->id, entry->stack, entry->address, entry->bytes});
}

static void take_free(struct audit *audit, const struct entry *entry, int64_t time_ns)
{
    enum component component = map_remove(&audit->component_of, entry->address)
                                   ? COMPONENT_WORKSPACE
                                   : entry->reading.component;
    struct ledger *ledger = &audit->ledgers[entry->reading.device][component];
    ledger->listed = MAX(ledger->listed - entry->bytes, 0);
    ledger->changed_ns = time_ns;
    feed_block(audit, EVENT_FREE, time_ns,
               (struct allocation){ledger->id, .address = entry->address});
}

/*
 * One release gives two readings, and the first comes before the block's row says that it went. So
 * where blocks are listed, totals are settled only at the start, at allocations, and at the end.
 */
static void take_reading(struct audit *audit, const struct pool_reading *reading)
{
    struct ledger *ledger = &audit->ledgers[reading->device][reading->component];
    bool lists_blocks =
        audit->pools
            ->lists_blocks[reading->component == COMPONENT_GRAPH_ENGINE ? COMPONENT_GRAPH_ENGINE
                                                                        : COMPONENT_TENSORS];
    if (!lists_blocks)
        settle(audit, ledger, reading->allocated, reading->time_ns);
    else if (!ledger->has_begun && ledger->last.time_ns >= 0)
        settle(audit, ledger, ledger->last.allocated, ledger->last.time_ns);
    ledger->last = *reading;
    reserve(audit, reading);
}

static void close_ledger(struct audit *audit, struct ledger *ledger)
{
    if (ledger->last.time_ns >= ledger->changed_ns)
        settle(audit, ledger, ledger->last.allocated, ledger->last.time_ns);
    if (ledger->older)
        take_older(audit, ledger, ledger->older);
    free(ledger->blocks);
}

int pools_feed(struct pools *pools, struct feed *feed, uint32_t thread, struct notes *notes,
               struct error *err)
{
    if (!pools->has_entries)
        return 0;
    if (spool_flush(&pools->spool, err) < 0)
        return -1;
    struct audit *audit = xcalloc(1, sizeof *audit);
    audit->pools = pools;
    audit->feed = feed;
    audit->thread = thread;
    audit->older_stack = stack_named(feed, text_of("(allocated before the recording)"));
    audit->unlisted_stack = stack_named(feed, text_of("(not listed by operator)"));
    for (uint32_t device = 0; device < MAX_DEVICES; device++)
        for (int i = 0; i < COMPONENT_COUNT; i++)
            audit->ledgers[device][i] = (struct ledger){
                {{DEVICE_NPU, device}, i == COMPONENT_TENSORS ? POOL_TENSOR : POOL_WORKSPACE},
                .last = {.time_ns = -1}};
    struct spool_reader *reader = spool_read(&pools->spool, 0);
    for (struct spool_record record; spool_next(reader, &record);) {
        struct entry entry;
        memcpy(&entry, record.bytes.data, sizeof entry);
        if (entry.kind == ENTRY_READING)
            take_reading(audit, &entry.reading);
        else if (entry.kind == ENTRY_ALLOCATION)
            take_allocation(audit, &entry);
        else
            take_free(audit, &entry, (int64_t)record.key);
    }
    spool_reader_close(reader);
    for (size_t device = 0; device < MAX_DEVICES; device++)
        for (int i = 0; i < COMPONENT_COUNT; i++)
            close_ledger(audit, &audit->ledgers[device][i]);
    if (audit->has_older)
        notes_add(notes,
                  "The files give only the sum of the memory allocated before the recording, "
                  "so its bytes are right but not its number of blocks.");
    map_free(&audit->component_of);
    free(audit);
    return spool_flush(&pools->spool, err);
}

void pools_free(struct pools *pools)
{
    spool_free(&pools->spool);
}
