/* Call stacks, interned where any collector can read them. A stack is a number; see struct frame.
 */
#pragma once

#include "ring/layout.h"

/* Gives `caller` plus one call, or just `caller` once the table is full. It takes a lock. */
uint32_t stack_push(uint32_t caller, struct text function, struct text file, uint32_t line);
/* The same for a return address, which the collector gives a name. */
uint32_t stack_push_native(uint32_t caller, uintptr_t address);

void stack_offer_reader(uint32_t (*read)(void));
void stack_add_native_frames(void);

extern uint32_t (*stack_reader)(void);

/* The calling thread's stack, as far as any probe can read it. The process must be attached. */
static inline uint32_t stack_current(void)
{
    return stack_reader();
}
