#include "collector/python_reader.h"

uint32_t python_reader_stack(struct watched *watched, uint32_t thread)
{
    (void)watched;
    (void)thread;
    return NO_STACK;
}

size_t python_reader_all(struct watched *watched, struct python_thread *threads, size_t capacity)
{
    (void)watched;
    (void)threads;
    (void)capacity;
    return 0;
}

void python_reader_free(struct watched *watched)
{
    (void)watched;
}
