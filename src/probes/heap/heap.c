/* Records the host heap, from what libsteptrace-heap.so sees. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "probes/heap/blocks.h"
#include "probes/heap/hooks.h"
#include "probes/heap/mappings.h"
#include "probes/heap/sampler.h"
#include "probes/torch/memory.h"
#include "recorder/blocks.h"
#include "recorder/code.h"
#include "recorder/native_stack.h"
#include "recorder/recorder.h"
#include "recorder/stacks.h"

static struct code_range allocator, loader, own;
/* Against our own allocations, and those of a signal handler. */
static __thread volatile bool busy;

/*
 * The heap alone is no reason to attach, or every shell would leave a file. The allocator and
 * the loader call with their locks held, and the allocator's arenas are counted as its blocks.
 */
static bool is_wanted(const void *caller)
{
    uintptr_t from = (uintptr_t)caller;
    return recorder_attachment->ring && !busy && !torch_is_allocating && !recorder_is_paused() &&
           !source_is_off(SOURCE_MEMORY) && !native_stack_is_unwinding() &&
           !code_range_holds(allocator, from) && !code_range_holds(loader, from) &&
           !code_range_holds(own, from);
}

static uint32_t best_stack(void)
{
    uint32_t stack = stack_current();
    return stack == NO_STACK ? native_stack_whole() : stack;
}

static void note_full(void)
{
    static _Atomic bool noted;
    if (!atomic_exchange(&noted, true))
        recorder_note("The host heap has more live blocks than can be tracked, so its figures "
                      "are too low.");
}

static void on_freeing(const void *block)
{
    if (UNLIKELY(blocks_remove(block)))
        record_free(HOST_POOL(POOL_HEAP), (uintptr_t)block);
}

static __attribute__((noinline)) void record_sample(const void *block, uint64_t weight)
{
    int saved_errno = errno;
    busy = true;
    on_freeing(block); /* in case one of the allocator's own calls freed the last block here */
    if (blocks_add(block))
        record_allocation(HOST_POOL(POOL_HEAP), (uintptr_t)block, weight, best_stack());
    else
        note_full();
    busy = false;
    errno = saved_errno;
}

static void on_allocated(const void *block, size_t size, const void *caller)
{
    uint64_t weight = sampler_weigh(size);
    if (UNLIKELY(weight) && is_wanted(caller))
        record_sample(block, weight);
}

static void on_mapped(const void *address, size_t size, const void *caller)
{
    if (!is_wanted(caller))
        return;
    int saved_errno = errno;
    busy = true;
    if (!mappings_add(address, size, best_stack()))
        note_full();
    busy = false;
    errno = saved_errno;
}

static size_t on_unmapping(const void *address, size_t size)
{
    if (busy || !recorder_attachment->ring)
        return 0;
    busy = true;
    size_t removed = mappings_remove(address, size);
    busy = false;
    return removed;
}

static __thread volatile bool saw_malloc;

static void on_trial(const void *block, size_t size, const void *caller)
{
    (void)block;
    (void)size;
    (void)caller;
    saw_malloc = true;
}

/* An allocator that is preloaded earlier, or is part of the program, gets the calls instead. */
static bool comes_first(struct heap_link *link)
{
    static const struct heap_hooks trial = {on_trial, on_freeing, on_mapped, on_unmapping};
    link->hooks = &trial;
    void *volatile block = malloc(1);
    free(block);
    link->hooks = NULL;
    return saw_malloc;
}

/* Gives the obstacle, if there is one. */
static const char *connect_hooks(void)
{
    static const struct heap_hooks hooks = {on_allocated, on_freeing, on_mapped, on_unmapping};
    struct heap_link *link = dlsym(RTLD_DEFAULT, HEAP_LINK_SYMBOL);
    dlerror();
    if (!link)
        return HEAP_LIBRARY_NAME " must be first in LD_PRELOAD, and is not there";
    if (!blocks_start() || !mappings_start())
        return "there is no memory for its tables";
    busy = true;
    bool is_first = comes_first(link);
    busy = false;
    if (!is_first)
        return "another malloc comes before " HEAP_LIBRARY_NAME ", in LD_PRELOAD or in the program";
    allocator = code_of_library_at((uintptr_t)link->next_malloc);
    /* strdup, getline and the like are in the same library as glibc's malloc, and do count. */
    if (code_range_holds(allocator, (uintptr_t)dlsym(RTLD_NEXT, "gnu_get_libc_version")))
        allocator = (struct code_range){0};
    loader = code_of_library_at(getauxval(AT_BASE));
    own = code_of_library_at((uintptr_t)connect_hooks);
    native_stack_hide(code_of_library_at((uintptr_t)link));
    link->hooks = &hooks;
    return NULL;
}

__attribute__((constructor)) static void start(void)
{
    if (!recorder_settings()->host_heap)
        return;
    int saved_errno = errno;
    const char *obstacle = connect_hooks();
    if (obstacle)
        recorder_note("The host heap is not recorded: %s.", obstacle);
    errno = saved_errno;
}
