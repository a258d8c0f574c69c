/* Records anonymous mappings, which unlike blocks can end in part. It takes a lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool mappings_start(void);
/* False if there is no room. */
bool mappings_add(const void *address, size_t size, uint32_t stack);
/* Gives how many of the bytes were recorded. What is left of a mapping keeps its stack. */
size_t mappings_remove(const void *address, size_t size);
