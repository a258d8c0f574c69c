#include "export/flame.h"

#include <stdlib.h>

uint32_t flame_child(struct flame *flame, uint32_t parent, struct text name)
{
    const uint32_t key[] = {parent, table_add(&flame->names, name)};
    uint32_t index = table_add(&flame->keys, (struct text){(const char *)key, sizeof key});
    if (index == flame->count) {
        ARRAY_RESERVE(flame->nodes, flame->capacity, flame->count + 1);
        flame->nodes[flame->count++] = (struct flame_node){parent, key[1]};
    }
    return index;
}

void flame_free(struct flame *flame)
{
    free(flame->nodes);
    table_free(&flame->names);
    table_free(&flame->keys);
    *flame = (struct flame){0};
}
