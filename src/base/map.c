#include "base/map.h"

#include <stdlib.h>

#include "base/alloc.h"

static size_t home_of(const struct map *map, uint64_t key)
{
    return (size_t)((key ^ key >> 32) * 0x9e3779b97f4a7c15ULL >> 32) & (map->capacity - 1);
}

static struct map_entry *find_entry(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = MAX(old.capacity * 2, 16);
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].used)
            *find_entry(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

uint64_t *map_at(struct map *map, uint64_t key)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct map_entry *entry = find_entry(map, key);
    if (!entry->used) {
        *entry = (struct map_entry){.key = key, .used = true};
        map->count++;
    }
    return &entry->value;
}

uint64_t *map_find(const struct map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct map_entry *entry = find_entry(map, key);
    return entry->used ? &entry->value : NULL;
}

bool map_remove(struct map *map, uint64_t key)
{
    const struct map_entry *found = map->count ? find_entry(map, key) : NULL;
    if (!found || !found->used)
        return false;
    /* Later entries move back into the hole, so that a long life leaves no tombstones. */
    size_t mask = map->capacity - 1, hole = (size_t)(found - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].used; at = (at + 1) & mask) {
        if (((at - home_of(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].used = false;
    map->count--;
    return true;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
