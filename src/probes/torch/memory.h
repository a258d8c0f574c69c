/* Tensor memory on the CPU, by interposing c10's allocator. */
#pragma once

#include <stdbool.h>

/* True while c10 itself calls malloc for a tensor. */
extern __thread bool torch_is_allocating;

/* Call once `import torch` has ended, where that can be seen. */
void torch_memory_start(void);
