/* Remembers the stack that a hash of raw frames stands for, without a lock. */
#pragma once

#include "recorder/recorder.h"

#define STACK_CACHE_SIZE 16384
#define STACK_CACHE_STACK_BITS ((uint64_t)RING_STACKS - 1)

/* An entry is the hash with the stack in its low bits, which the place stands in for. */
extern _Atomic uint64_t stack_cache[STACK_CACHE_SIZE], stack_cache_generation;

void stack_cache_forget(void);
void stack_cache_add(uint64_t hash, uint32_t stack);

/* Every hash must include this word, which changes whenever stacks from before become wrong. */
static inline uint64_t stack_cache_seed(void)
{
    return atomic_load_explicit(&recorder_attachment->serial, memory_order_relaxed) << 40 ^
           stack_cache_generation;
}

/* NO_STACK on a miss. */
static inline uint32_t stack_cache_find(uint64_t hash)
{
    size_t at = hash % STACK_CACHE_SIZE;
    uint64_t entry = atomic_load_explicit(&stack_cache[at], memory_order_acquire);
    if (UNLIKELY((entry ^ hash) > STACK_CACHE_STACK_BITS)) {
        entry = atomic_load_explicit(&stack_cache[at ^ 1], memory_order_acquire);
        if ((entry ^ hash) > STACK_CACHE_STACK_BITS)
            return NO_STACK;
    }
    return (uint32_t)(entry & STACK_CACHE_STACK_BITS);
}

static inline uint64_t stack_hash_add(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

/* Quicker than two of those, and not for the last word. */
static inline uint64_t stack_hash_add_pair(uint64_t hash, uint64_t first, uint64_t second)
{
    hash = (hash ^ first) * 0x9e3779b97f4a7c15ULL;
    return (hash << 32 | hash >> 32) + second * 0x9e3779b97f4a7c15ULL;
}
