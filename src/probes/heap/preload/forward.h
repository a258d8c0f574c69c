/* What the interposers share. Each passes its call on unchanged, and tells the probe. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"
#include "probes/heap/hooks.h"

#define CALLER __builtin_return_address(0)

EXPORTED extern struct heap_link heap_link __asm__(HEAP_LINK_SYMBOL);

static inline const struct heap_hooks *current_hooks(void)
{
    return atomic_load_explicit(&heap_link.hooks, memory_order_acquire);
}

static inline void *tell_allocated(void *block, size_t size, const void *caller)
{
    const struct heap_hooks *hooks = current_hooks();
    if (hooks && block)
        hooks->allocated(block, size, caller);
    return block;
}

static inline void tell_freeing(const void *block)
{
    const struct heap_hooks *hooks = current_hooks();
    if (hooks && block)
        hooks->freeing(block);
}
