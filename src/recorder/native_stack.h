/* The C and C++ frames of the calling thread. The collector gives them names. */
#pragma once

#include "recorder/code.h"

/* Adds the frames below the innermost Python frame. */
uint32_t native_stack_extend(uint32_t python_stack);
/* For a thread with no Python stack. NO_STACK without native stacks or the host heap. */
uint32_t native_stack_whole(void);
/* What this thread allocates meanwhile is the unwinder's. */
bool native_stack_is_unwinding(void);
/* Leaves a second library of ours out of stacks. */
void native_stack_hide(struct code_range range);
