/* Call stacks, interned where any collector can read them. A stack is a number; see struct frame.
 */
#pragma once

#include "ring/layout.h"

/* Gives `caller` plus one call, or just `caller` once the table is full. It takes a lock. */
uint32_t stack_push(uint32_t caller, struct text function, struct text file, uint32_t line);
/* The same for a return address, which the collector gives a name. */
uint32_t stack_push_native(uint32_t caller, uintptr_t address);

/* The calling thread's stack, as far as any probe can read it. The process must be attached. */
uint32_t stack_current(void);
void stack_offer_reader(uint32_t (*read)(void));

/*
 * Remembers the stack that a hash of raw frames stands for, without a lock. The hash must
 * include stack_cache_seed(), which changes whenever stacks from before become wrong.
 */
uint64_t stack_cache_seed(void);
void stack_cache_forget(void);
/* NO_STACK on a miss. */
uint32_t stack_cache_find(uint64_t hash);
void stack_cache_add(uint64_t hash, uint32_t stack);

static inline uint64_t stack_hash_add(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}
