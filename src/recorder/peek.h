/* Reads memory that may not be there, for self-checks. It enters the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool peek(void *to, const void *from, size_t size);
