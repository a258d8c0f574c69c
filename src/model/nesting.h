/* Which open span lies in which, thread by thread. Zeroed is empty. */
#pragma once

#include "base/alloc.h"
#include "base/map.h"
#include "model/event.h"

#define NO_SLOT UINT32_MAX

struct nesting {
    struct nesting_link {
        uint32_t outer, inner;
    } * links;
    size_t capacity;
    uint32_t thread, after_innermost; /* the latest thread, and its slot plus one */
    struct map innermost;             /* of the other threads */
};

/* Makes it the latest thread. */
void nesting_turn_to(struct nesting *nesting, uint32_t thread);
uint32_t nesting_innermost(const struct nesting *nesting, uint32_t thread);
void nesting_free(struct nesting *nesting);

/* Gives the slot of the enclosing span. */
static ALWAYS_INLINE uint32_t nesting_begin(struct nesting *nesting, uint32_t thread, uint32_t slot)
{
    ARRAY_RESERVE(nesting->links, nesting->capacity, (size_t)slot + 1);
    if (UNLIKELY(thread != nesting->thread))
        nesting_turn_to(nesting, thread);
    uint32_t outer = nesting->after_innermost - 1;
    nesting->after_innermost = slot + 1;
    nesting->links[slot] = (struct nesting_link){outer, NO_SLOT};
    if (outer != NO_SLOT)
        nesting->links[outer].inner = slot;
    return outer;
}

/* Gives the span's neighbours. With an `inner` one still open, it overlaps and does not nest. */
static ALWAYS_INLINE struct nesting_link nesting_end(struct nesting *nesting, uint32_t thread,
                                                     uint32_t slot)
{
    if (UNLIKELY(thread != nesting->thread))
        nesting_turn_to(nesting, thread);
    struct nesting_link link = nesting->links[slot];
    if (link.outer != NO_SLOT)
        nesting->links[link.outer].inner = link.inner;
    if (UNLIKELY(link.inner != NO_SLOT))
        nesting->links[link.inner].outer = link.outer;
    else
        nesting->after_innermost = link.outer + 1;
    return link;
}

static inline uint32_t nesting_outer(const struct nesting *nesting, uint32_t slot)
{
    return nesting->links[slot].outer;
}
