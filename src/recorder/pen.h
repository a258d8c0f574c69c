/* The calling thread's hold on the ring, with which it opens and closes records. */
#pragma once

#include "recorder/recorder.h"
#include "ring/writer.h"

extern __thread struct pen {
    struct ring_writer writer;
    uint64_t attachment; /* the serial that `writer` belongs to */
    volatile bool busy;  /* a signal handler must not write into a half-made record */
} pen;

bool pen_join(bool may_attach);
/* With the pen taken, which it puts down if there is no room. */
__attribute__((cold)) void *pen_open_slowly(size_t size, enum priority priority, bool may_attach);

static inline bool pen_is_current(void)
{
    return pen.attachment ==
           atomic_load_explicit(&recorder_attachment->serial, memory_order_relaxed);
}

static inline bool pen_is_solo(void)
{
    const struct ring *ring =
        atomic_load_explicit(&recorder_attachment->ring, memory_order_relaxed);
    return LIKELY(ring) && LIKELY(solo_is_by(ring, &pen.writer));
}

static inline bool pen_take(void)
{
    if (UNLIKELY(pen.busy))
        return false;
    pen.busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void pen_put_down(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    pen.busy = false;
}

/* An end alone is no reason to attach: its begin was the parent's. */
static inline void *pen_open(size_t size, enum priority priority, bool may_attach)
{
    if (!pen_take())
        return NULL;
    if (LIKELY(pen_is_current()) && LIKELY(ring_has_room(&pen.writer, size, priority)))
        return pen.writer.at;
    return pen_open_slowly(size, priority, may_attach);
}

static inline void pen_close(struct record head)
{
    ring_commit(&pen.writer, head);
    pen_put_down();
}
