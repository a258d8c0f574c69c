#include "analysis/call_table.h"

#include <stdlib.h>

/* Keeps memory bounded when a job reads millions of files. */
#define MAX_FILE_ROWS 100000
#define OTHER_FILES "(other files)"

static struct text key_of(struct call_table *table, const struct timed_call *call)
{
    table->key.size = 0;
    buffer_add_text(&table->key, call->name);
    buffer_add_text(&table->key, call->file);
    buffer_add_varint(&table->key, call->is_io);
    return buffer_text(&table->key);
}

static uint32_t row_of(struct call_table *table, struct timed_call call)
{
    uint32_t index = table_find(&table->keys, key_of(table, &call));
    if (index != TABLE_MISSING)
        return index;
    if (table->count >= MAX_FILE_ROWS && call.file.size)
        call.file = text_of(OTHER_FILES);
    index = table_add(&table->keys, key_of(table, &call));
    ARRAY_RESERVE(table->rows, table->capacity, table->count + 1);
    if (index == table->count)
        table->rows[table->count++] =
            (struct call_row){.is_io = call.is_io, .min_ns = INT64_MAX, .bytes = -1};
    return index;
}

static void add_weight(struct map *weights, uint32_t row, uint32_t origin, int64_t weight)
{
    uint64_t *sum = map_at(weights, (uint64_t)row << 32 | origin);
    *sum = (uint64_t)saturating_add((int64_t)*sum, weight);
}

void call_table_add(struct call_table *table, struct timed_call call)
{
    uint32_t index = row_of(table, call);
    struct call_row *row = &table->rows[index];
    row->count++;
    row->total_ns = saturating_add(row->total_ns, call.ns);
    row->min_ns = MIN(row->min_ns, call.ns);
    row->max_ns = MAX(row->max_ns, call.ns);
    if (call.bytes >= 0)
        row->bytes = saturating_add(MAX(row->bytes, 0), call.bytes);
    add_weight(&table->by_stack, index, call.stack, call.weight);
}

void call_table_end_process(struct call_table *table, const struct stacks *stacks)
{
    struct buffer where = {0};
    for (size_t i = 0; i < table->by_stack.capacity; i++) {
        const struct map_entry *entry = &table->by_stack.entries[i];
        if (!entry->used)
            continue;
        /* Calls with no stack count too, or a rare caller would be blamed for them all. */
        where.size = 0;
        stacks_where(stacks, (uint32_t)entry->key, &where);
        add_weight(&table->by_place, (uint32_t)(entry->key >> 32),
                   table_add(&table->places, text_of(buffer_string(&where))),
                   (int64_t)entry->value);
    }
    buffer_free(&where);
    map_free(&table->by_stack);
}

static void choose_places(struct call_table *table)
{
    uint64_t *heaviest = xcalloc(table->count, sizeof *heaviest);
    for (size_t i = 0; i < table->by_place.capacity; i++) {
        const struct map_entry *entry = &table->by_place.entries[i];
        size_t row = entry->key >> 32;
        if (entry->used && entry->value >= heaviest[row]) {
            heaviest[row] = entry->value;
            table->rows[row].where = table_text(&table->places, (uint32_t)entry->key);
        }
    }
    free(heaviest);
}

static int by_total(const void *left, const void *right)
{
    const struct call_row *a = left, *b = right;
    if (a->total_ns != b->total_ns)
        return a->total_ns > b->total_ns ? -1 : 1;
    int order = text_compare(a->name, b->name);
    return order ? order : text_compare(a->file, b->file);
}

void call_table_finish(struct call_table *table)
{
    if (!table->count)
        return;
    for (uint32_t i = 0; i < table->count; i++) {
        struct scanner key = scanner_over(table_text(&table->keys, i));
        table->rows[i].name = scan_text(&key);
        table->rows[i].file = scan_text(&key);
    }
    choose_places(table);
    qsort(table->rows, table->count, sizeof *table->rows, by_total);
}

void call_table_free(struct call_table *table)
{
    free(table->rows);
    table_free(&table->keys);
    table_free(&table->places);
    buffer_free(&table->key);
    map_free(&table->by_stack);
    map_free(&table->by_place);
}
