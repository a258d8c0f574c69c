/* Reads a process's Python stacks from outside. It neither stops nor signals the process. */
#pragma once

#include "collector/watched.h"

struct python_thread {
    uint32_t thread, stack;
};

/* NO_STACK if the thread is in no Python code, or no sound stack could be read just now. */
uint32_t python_reader_stack(struct watched *watched, uint32_t thread);
/* Every thread that has a Python stack, the main one first. Gives their number. */
size_t python_reader_all(struct watched *watched, struct python_thread *threads, size_t capacity);
void python_reader_free(struct watched *watched);
