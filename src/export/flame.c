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

uint32_t flame_stack(struct flame *flame, uint32_t root, const struct stacks *stacks,
                     uint32_t stack)
{
    struct frame frame;
    size_t depth = 0;
    for (; stacks_frame(stacks, stack, &frame); stack = frame.caller) {
        ARRAY_RESERVE(flame->path, flame->path_capacity, depth + 1);
        flame->path[depth++] = stack;
    }
    if (!depth)
        return flame_child(flame, root, text_of("(no stack)"));
    uint32_t node = root;
    struct buffer name = {0};
    while (depth-- && stacks_frame(stacks, flame->path[depth], &frame)) {
        name.size = 0;
        frame_describe(&frame, &name);
        node = flame_child(flame, node, buffer_text(&name));
    }
    buffer_free(&name);
    return node;
}

void flame_free(struct flame *flame)
{
    free(flame->nodes);
    free(flame->path);
    table_free(&flame->names);
    table_free(&flame->keys);
    *flame = (struct flame){0};
}
