#include "model/nesting.h"

#include <stdlib.h>

#include "base/alloc.h"

uint32_t nesting_innermost(const struct nesting *nesting, uint32_t thread)
{
    const uint64_t *slot = map_find(&nesting->innermost, thread);
    return slot ? (uint32_t)*slot : NO_SLOT;
}

uint32_t nesting_begin(struct nesting *nesting, uint32_t thread, uint32_t slot)
{
    ARRAY_RESERVE(nesting->links, nesting->capacity, (size_t)slot + 1);
    uint32_t outer = nesting_innermost(nesting, thread);
    nesting->links[slot] = (struct nesting_link){outer, NO_SLOT};
    if (outer != NO_SLOT)
        nesting->links[outer].inner = slot;
    *map_at(&nesting->innermost, thread) = slot;
    return outer;
}

struct nesting_link nesting_end(struct nesting *nesting, uint32_t thread, uint32_t slot)
{
    struct nesting_link link = nesting->links[slot];
    if (link.outer != NO_SLOT)
        nesting->links[link.outer].inner = link.inner;
    if (link.inner != NO_SLOT)
        nesting->links[link.inner].outer = link.outer;
    else if (link.outer != NO_SLOT)
        *map_at(&nesting->innermost, thread) = link.outer;
    else
        map_remove(&nesting->innermost, thread);
    return link;
}

void nesting_free(struct nesting *nesting)
{
    free(nesting->links);
    map_free(&nesting->innermost);
    *nesting = (struct nesting){0};
}
