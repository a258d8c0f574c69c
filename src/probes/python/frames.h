/* Reads the calling thread's Python stack without the GIL: its own frames cannot change. */
#pragma once

#include "probes/python/lifetime.h"
#include "recorder/stack_cache.h"
#include "recorder/stacks.h"

/* Python puts frames of its own between the job's. */
#define PYTHON_MAX_LINKS (4 * PYTHON_MAX_FRAMES)

/* Needs the GIL. Offers the reader to the recorder, or leaves a note. */
void python_frames_start(void);
bool python_frames_are_read(void);
/*
 * For a hook around a call: until it is released, this thread's stacks are read only down to the
 * caller. A second anchor replaces the first.
 */
void python_frames_anchor(void);
void python_frames_release(void);

/*
 * The rest is inline for the allocator's hook. A job evicts our code between two calls, so each
 * jump and each page costs more than dozens of instructions.
 */
extern struct python_frame_layout python_frame_layout;

/* A frame that waits for a call to return. Until then its callers stay as they are. */
extern __thread struct python_anchor {
    const char *frame;
    uint64_t hash; /* of it and its callers */
} python_anchor;

uint32_t python_learn_stack(uint64_t hash);

static inline const char *python_pointer_at(const char *object, int offset)
{
    const char *pointer;
    memcpy(&pointer, object + offset, sizeof pointer);
    return pointer;
}

static inline const char *python_top_frame(const char *thread)
{
    const struct python_frame_layout *layout = &python_frame_layout;
    const char *frame = python_pointer_at(thread, layout->thread_frame);
    return frame && layout->indirect_frame != PYTHON_NO_FIELD
               ? python_pointer_at(frame, layout->indirect_frame)
               : frame;
}

/* Before 3.11 the instruction is half a word. The other half changes only under a debugger. */
static inline uint64_t python_hash_frames(const char *frame)
{
    const struct python_frame_layout *layout = &python_frame_layout;
    uint64_t hash = python_anchor.hash;
    for (int links = 0; frame != python_anchor.frame && frame && links < PYTHON_MAX_LINKS;
         links++, frame = python_pointer_at(frame, layout->previous))
        hash = stack_hash_add_pair(hash, (uintptr_t)python_pointer_at(frame, layout->instruction),
                                   (uintptr_t)python_pointer_at(frame, layout->code));
    return hash + (frame == python_anchor.frame);
}

static inline __attribute__((always_inline)) uint32_t python_stack_of(const char *thread)
{
    uint64_t hash =
        stack_hash_add(python_hash_frames(python_top_frame(thread)), stack_cache_seed());
    uint32_t stack = stack_cache_find(hash);
    return LIKELY(stack) ? stack : python_learn_stack(hash);
}

/* What stack_current() gives if python_frames_are_read() and native stacks are not. */
static inline __attribute__((always_inline)) uint32_t python_stack_quickly(void)
{
    const char *thread = python_lasting_thread;
    return LIKELY(thread && atomic_load_explicit(&python_lasts, memory_order_relaxed))
               ? python_stack_of(thread)
               : stack_current();
}
