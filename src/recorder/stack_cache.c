#include "recorder/stack_cache.h"

_Atomic uint64_t stack_cache[STACK_CACHE_SIZE];
HOT_DATA _Atomic uint64_t stack_cache_generation;

void stack_cache_forget(void)
{
    stack_cache_generation++;
}

void stack_cache_add(uint64_t hash, uint32_t stack)
{
    size_t at = hash % STACK_CACHE_SIZE;
    uint64_t entry = (hash & ~STACK_CACHE_STACK_BITS) | stack;
    uint64_t displaced = atomic_exchange(&stack_cache[at], entry);
    if (displaced)
        stack_cache[at ^ 1] = displaced;
}
