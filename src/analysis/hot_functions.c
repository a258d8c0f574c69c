#include "analysis/hot_functions.h"

#include <stdlib.h>

#define NO_STACK_NAME "(no stack)"

void hot_functions_add(struct hot_functions *hot, const struct sample *sample)
{
    int64_t ns = MAX(sample->weight_ns, 0);
    uint64_t *sum = map_at(&hot->by_stack, sample->stack);
    *sum = (uint64_t)saturating_add((int64_t)*sum, ns);
    hot->samples++;
    hot->sampled_ns = saturating_add(hot->sampled_ns, ns);
}

static struct hot_function *row_of(struct hot_functions *hot, const struct frame *frame,
                                   struct buffer *key)
{
    key->size = 0;
    buffer_add_text(key, frame->function);
    buffer_add_text(key, frame->file);
    uint32_t index = table_add(&hot->keys, buffer_text(key));
    hot->count = hot->keys.count;
    ARRAY_RESERVE(hot->rows, hot->capacity, hot->count);
    hot->rows[index].native = frame->native;
    return &hot->rows[index];
}

static void charge_stack(struct hot_functions *hot, const struct stacks *stacks, uint32_t stack,
                         int64_t ns, struct buffer *key)
{
    struct frame frame;
    if (!stacks_frame(stacks, stack, &frame))
        frame = (struct frame){.function = text_of(NO_STACK_NAME), .file = text_of("")};
    struct hot_function *innermost = row_of(hot, &frame, key);
    innermost->self_ns = saturating_add(innermost->self_ns, ns);
    hot->walks++;
    do {
        /* A recursive function is charged once. */
        struct hot_function *row = row_of(hot, &frame, key);
        if (row->last_walk != hot->walks)
            row->total_ns = saturating_add(row->total_ns, ns);
        row->last_walk = hot->walks;
    } while (stacks_frame(stacks, frame.caller, &frame));
}

void hot_functions_end_process(struct hot_functions *hot, const struct stacks *stacks)
{
    struct buffer key = {0};
    for (size_t i = 0; i < hot->by_stack.capacity; i++) {
        const struct map_entry *entry = &hot->by_stack.entries[i];
        if (entry->used)
            charge_stack(hot, stacks, (uint32_t)entry->key, (int64_t)entry->value, &key);
    }
    buffer_free(&key);
    map_free(&hot->by_stack);
}

static int by_self_time(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;
    if (a->self_ns != b->self_ns)
        return a->self_ns > b->self_ns ? -1 : 1;
    if (a->total_ns != b->total_ns)
        return a->total_ns > b->total_ns ? -1 : 1;
    int order = text_compare(a->name, b->name);
    return order ? order : text_compare(a->file, b->file);
}

void hot_functions_finish(struct hot_functions *hot)
{
    for (uint32_t i = 0; i < hot->count; i++) {
        struct scanner key = scanner_over(table_text(&hot->keys, i));
        hot->rows[i].name = scan_text(&key);
        hot->rows[i].file = scan_text(&key);
    }
    if (hot->count)
        qsort(hot->rows, hot->count, sizeof *hot->rows, by_self_time);
}

void hot_functions_free(struct hot_functions *hot)
{
    free(hot->rows);
    table_free(&hot->keys);
    map_free(&hot->by_stack);
}
