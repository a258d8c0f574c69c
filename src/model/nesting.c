#include "model/nesting.h"

#include <stdlib.h>

uint32_t nesting_innermost(const struct nesting *nesting, uint32_t thread)
{
    if (thread == nesting->thread)
        return nesting->after_innermost - 1;
    const uint64_t *slot = map_find(&nesting->innermost, thread);
    return slot ? (uint32_t)*slot : NO_SLOT;
}

void nesting_turn_to(struct nesting *nesting, uint32_t thread)
{
    uint32_t slot = nesting_innermost(nesting, thread);
    map_remove(&nesting->innermost, thread);
    if (nesting->after_innermost)
        *map_at(&nesting->innermost, nesting->thread) = nesting->after_innermost - 1;
    nesting->thread = thread;
    nesting->after_innermost = slot + 1;
}

void nesting_free(struct nesting *nesting)
{
    free(nesting->links);
    map_free(&nesting->innermost);
    *nesting = (struct nesting){0};
}
