/*
 * What a probe knows about another library's objects, by their handles, which are not 0. A table
 * never allocates. Its lock is held for a few instructions, and a forked child finds it empty.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define HANDLE_SLOTS 8192
#define MAX_HANDLES (HANDLE_SLOTS / 2)

struct handle_storage {
    pthread_mutex_t lock;
    _Atomic uint32_t count;
    _Atomic bool is_listed; /* among those that a fork empties */
    uint32_t free_count, ever_used;
    struct handle_slot {
        uintptr_t handle;
        uint32_t place;
    } slots[HANDLE_SLOTS];
    uint32_t free_places[MAX_HANDLES];
};

struct handle_table {
    struct handle_storage *storage;
    char *values;
    size_t value_size;
};

#define HANDLE_TABLE(name, type)                 \
    static struct handle_storage name##_storage; \
    static type name##_values[MAX_HANDLES];      \
    static const struct handle_table name = {&name##_storage, (char *)name##_values, sizeof(type)}

/* Adds or replaces. False if the table is full. */
bool handles_put(const struct handle_table *table, uintptr_t handle, const void *value);
/* Both copy the value out, and say whether there was one. */
bool handles_get(const struct handle_table *table, uintptr_t handle, void *value);
bool handles_take(const struct handle_table *table, uintptr_t handle, void *value);
