/* Finds the library that holds an address, without dladdr's search through all its symbols. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct code_range {
    uintptr_t begin, size;
};

/* All its segments; empty for an address in no library. It takes the loader's lock. */
struct code_range code_of_library_at(uintptr_t address);

static inline bool code_range_holds(struct code_range range, uintptr_t address)
{
    return address - range.begin < range.size;
}
