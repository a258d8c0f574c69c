/*
 * While only one thread of a process records, its own order is all that a merge by time needs. It
 * may then go solo, and give records whose time nobody asks for the stamp of the one before, which
 * saves reading the clock. Any other thread's record ends the solo, and so does each of the
 * collector's passes, which bounds how old a stamp can be.
 */
#pragma once

#include "ring/layout.h"

/* Ask after whatever the record tells of has happened, as one would read the clock. */
static inline bool solo_is_by(const struct ring *ring, const void *writer)
{
    return atomic_load_explicit(&ring->control.soloist, memory_order_relaxed) == (uintptr_t)writer;
}

/* Call after the stamp is taken, so that a solo which this misses began later. */
static inline void solo_interrupt(struct ring *ring, const void *writer)
{
    uintptr_t soloist = atomic_load_explicit(&ring->control.soloist, memory_order_relaxed);
    if (UNLIKELY(soloist && soloist != (uintptr_t)writer))
        atomic_store_explicit(&ring->control.soloist, 0, memory_order_relaxed);
}

/* A soloist also skips its other checks, so this follows any change to what is recorded. */
static inline void solo_end(struct ring *ring)
{
    if (atomic_load(&ring->control.soloist))
        atomic_store(&ring->control.soloist, 0);
}
