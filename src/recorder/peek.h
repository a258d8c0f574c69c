/* Reads memory that may not be there, for self-checks. It enters the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool peek(void *to, const void *from, size_t size);
/* Between these, a thread's peeks share two descriptors. None of the job's code may run there. */
void peeks_begin(void);
void peeks_end(void);
