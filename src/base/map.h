/* A hash map between 64-bit integers. Zeroed is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key, value;
    bool used;
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* The key's value, added as 0 if it was missing. Valid until the next change. */
uint64_t *map_at(struct map *map, uint64_t key);
/* NULL if the key is missing. */
uint64_t *map_find(const struct map *map, uint64_t key);
/* Whether the key was there. */
bool map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);
