/* The native calls below a Python stack, where they were asked for. */
#pragma once

#include <stdint.h>

static inline uint32_t native_stack_extend(uint32_t python_stack)
{
    return python_stack;
}
