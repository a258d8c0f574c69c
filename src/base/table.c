#include "base/table.h"

#include <stdlib.h>

/* A slot holds an entry's index plus one, or 0 while it is free. */
static uint32_t *find_slot(const struct table *table, struct text text, uint32_t hash)
{
    size_t mask = table->slot_count - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        uint32_t *slot = &table->slots[at];
        if (!*slot || (table->entries[*slot - 1].hash == hash &&
                       text_equal(table_text(table, *slot - 1), text)))
            return slot;
    }
}

static void grow_slots(struct table *table)
{
    free(table->slots);
    table->slot_count = MAX(table->slot_count * 2, 64);
    table->slots = xcalloc(table->slot_count, sizeof *table->slots);
    for (uint32_t i = 0; i < table->count; i++)
        *find_slot(table, table_text(table, i), table->entries[i].hash) = i + 1;
}

uint32_t table_add(struct table *table, struct text text)
{
    if (table->count * 2 >= table->slot_count)
        grow_slots(table);
    uint32_t hash = (uint32_t)text_hash(text);
    uint32_t *slot = find_slot(table, text, hash);
    if (!*slot) {
        buffer_add_text(&table->bytes, text);
        ARRAY_RESERVE(table->entries, table->entry_capacity, table->count + 1);
        table->entries[table->count] =
            (struct table_entry){table->bytes.size - text.size, (uint32_t)text.size, hash};
        *slot = (uint32_t)++table->count;
    }
    return *slot - 1;
}

uint32_t table_find(const struct table *table, struct text text)
{
    return table->count ? *find_slot(table, text, (uint32_t)text_hash(text)) - 1 : TABLE_MISSING;
}

void table_clear(struct table *table)
{
    if (table->count)
        memset(table->slots, 0, table->slot_count * sizeof *table->slots);
    table->count = 0;
    table->bytes.size = 0;
}

void table_free(struct table *table)
{
    buffer_free(&table->bytes);
    free(table->entries);
    free(table->slots);
    *table = (struct table){0};
}
