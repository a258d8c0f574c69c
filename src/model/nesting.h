/* Which open span lies in which, thread by thread. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "model/event.h"

#define NO_SLOT UINT32_MAX

struct nesting {
    struct nesting_link {
        uint32_t outer, inner;
    } * links;
    size_t capacity;
    struct map innermost; /* thread to slot */
};

/* Gives the slot of the enclosing span. */
uint32_t nesting_begin(struct nesting *nesting, uint32_t thread, uint32_t slot);
/* Gives the span's neighbours. With an `inner` one still open, it overlaps and does not nest. */
struct nesting_link nesting_end(struct nesting *nesting, uint32_t thread, uint32_t slot);
uint32_t nesting_innermost(const struct nesting *nesting, uint32_t thread);
void nesting_free(struct nesting *nesting);

static inline uint32_t nesting_outer(const struct nesting *nesting, uint32_t slot)
{
    return nesting->links[slot].outer;
}
