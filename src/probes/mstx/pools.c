#include "probes/mstx/pools.h"

#include "probes/mstx/gates.h"
#include "probes/python/lifetime.h"
#include "recorder/blocks.h"
#include "recorder/cost.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"
#include "recorder/stacks.h"

#define MAX_DEVICES 64
/* An unchanged reserve is sent again now and then, as a record or a collector may be lost. */
#define RESERVE_REPEAT 256

enum dialect {
    HEAP_IS_RESERVE, /* each heap call gives the whole reserve */
    /* The same, but workspace shares the domain. Its regions come without a heap call. */
    HEAP_MARKS_TENSORS,
    HEAPS_ADD_UP, /* and regions go by handle */
};

static const struct pool_domain {
    const char *name;
    enum pool pool;
    enum dialect dialect;
} domains[] = {
    {"ptaCaching", POOL_TENSOR, HEAP_IS_RESERVE},
    {"ptaWorkspace", POOL_WORKSPACE, HEAP_IS_RESERVE},
    {"msleaks", POOL_TENSOR, HEAP_MARKS_TENSORS},
    {"mindsporeMemPool", POOL_TENSOR, HEAP_IS_RESERVE},
    {"atb", POOL_ATB, HEAPS_ADD_UP},
};

static _Atomic uint64_t reserves[COUNT_OF(domains)][MAX_DEVICES];
static __thread bool follows_heap;
static __thread uint32_t heap_calls;

HANDLE_TABLE(atb_heaps, struct mstx_range);

void *mstx_pool_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(domains); i++)
        if (*name == *domains[i].name && strcmp(name, domains[i].name) == 0)
            return (void *)&domains[i];
    return NULL;
}

static const struct pool_domain *domain_of(const void *handle)
{
    return (uintptr_t)handle - (uintptr_t)domains < sizeof domains ? handle : NULL;
}

static struct pool_id pool_on(enum pool pool, uint32_t device)
{
    return (struct pool_id){{DEVICE_NPU, device}, pool};
}

static bool may_allocate(void)
{
    return !recorder_is_paused() && !source_is_off(SOURCE_MEMORY) &&
           (LIKELY(recorder_attachment->ring) || recorder_attach());
}

/* What the job still held at its end is the answer, and shutdown would wipe it. */
static bool may_free(void)
{
    return !recorder_is_paused() && !python_is_shutting_down();
}

void mstx_heap_remove(const void *handle, const void *heap)
{
    const struct pool_domain *domain = domain_of(handle);
    struct mstx_range range;
    if (!domain || !heap || !handles_take(&atb_heaps, (uintptr_t)heap, &range))
        return;
    uint64_t total =
        atomic_fetch_sub(&reserves[domain - domains][range.device], range.bytes) - range.bytes;
    if (may_free() && may_allocate())
        record_reserve(pool_on(domain->pool, range.device), total);
}

const void *mstx_heap_add(const void *handle, const struct mstx_heap *heap)
{
    const struct pool_domain *domain = domain_of(handle);
    if (!domain || !heap || !heap->range || heap->range->device >= MAX_DEVICES)
        return NULL;
    const struct mstx_range *range = heap->range;
    _Atomic uint64_t *reserve = &reserves[domain - domains][range->device];
    uint64_t total = range->bytes;
    follows_heap = true;
    if (domain->dialect == HEAPS_ADD_UP) {
        mstx_heap_remove(handle, range->address);
        if (!range->address || !handles_put(&atb_heaps, (uintptr_t)range->address, range))
            return NULL;
        total += atomic_fetch_add(reserve, range->bytes);
    } else if (*reserve != total) {
        *reserve = total;
    } else if (heap_calls++ % RESERVE_REPEAT) {
        return range->address;
    }
    if (may_allocate())
        record_reserve(pool_on(domain->pool, range->device), total);
    return range->address;
}

static enum pool pool_of_call(const struct pool_domain *domain)
{
    bool is_workspace = domain->dialect == HEAP_MARKS_TENSORS && !follows_heap;
    follows_heap = false;
    return is_workspace ? POOL_WORKSPACE : domain->pool;
}

void mstx_regions_add(const void *handle, const struct mstx_regions *regions)
{
    const struct pool_domain *domain = domain_of(handle);
    if (!domain || !regions || !regions->ranges)
        return;
    enum pool pool = pool_of_call(domain);
    /* A region's handle is its address. */
    if (domain->dialect == HEAPS_ADD_UP && regions->unset_handles)
        for (size_t i = 0; i < regions->count; i++)
            regions->unset_handles[i] = regions->ranges[i].address;
    if (domain->dialect != HEAPS_ADD_UP)
        mstx_gate_was_passed();
    if (!may_allocate())
        return;
    int64_t began_ns = cost_begin(COST_ALWAYS);
    uint32_t stack = stack_current();
    cost_end(COST_ALWAYS, began_ns);
    for (const struct mstx_range *at = regions->ranges; at < regions->ranges + regions->count; at++)
        if (at->device < MAX_DEVICES && at->address && at->bytes)
            record_allocation(pool_on(pool, at->device), (uintptr_t)at->address, at->bytes, stack);
}

void mstx_regions_remove(const void *handle, const struct mstx_references *references)
{
    const struct pool_domain *domain = domain_of(handle);
    if (!domain || !references || !references->items)
        return;
    enum pool pool = pool_of_call(domain);
    for (size_t i = 0; may_free() && i < references->count; i++)
        record_free(pool_on(pool, ANY_DEVICE), (uintptr_t)references->items[i].region);
}
