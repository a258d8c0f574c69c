/* Finds the native frames in a tick's copy of a stack. */
#pragma once

#include "collector/symboliser.h"
#include "collector/task_clock.h"

#define MAX_NATIVE_FRAMES 128

struct native_frame {
    struct code_place place;
    uint64_t return_slot; /* where the stack holds the way back into it; 0 for the innermost */
};

/* Innermost first. */
struct native_stack {
    struct native_frame frames[MAX_NATIVE_FRAMES];
    size_t count;
    bool is_whole;
};

void unwind(struct native_stack *stack, const struct clock_record *tick,
            struct symboliser **symboliser, int64_t pid);
