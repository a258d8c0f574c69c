/*
 * What libsteptrace-heap.so tells libsteptrace.so. They are two so that only a run which asks for
 * the host heap has anything in front of malloc.
 */
#pragma once

#include <stddef.h>

#define HEAP_LINK_SYMBOL "steptrace_heap_v1"

/* New memory is told of after the real call, and its end before. None changes errno. */
struct heap_hooks {
    void (*allocated)(const void *block, size_t size, const void *caller);
    void (*freeing)(const void *block);
    void (*mapped)(const void *address, size_t size, const void *caller);
    /* Gives how many of the bytes were being tracked. */
    size_t (*unmapping)(const void *address, size_t size);
};

struct heap_link {
    const struct heap_hooks *_Atomic hooks;    /* NULL until the probe starts */
    void *(*_Atomic next_malloc)(size_t size); /* set by the first call */
};
