/* Numbers distinct texts from 0, in the order in which they first come. Zeroed is empty. */
#pragma once

#include "base/buffer.h"

#define TABLE_MISSING UINT32_MAX

struct table_entry {
    size_t offset;
    uint32_t size, hash;
};

struct table {
    struct buffer bytes; /* every text in order, as buffer_add_text() writes it */
    struct table_entry *entries;
    uint32_t *slots;
    size_t count, entry_capacity, slot_count;
};

uint32_t table_add(struct table *table, struct text text);
uint32_t table_find(const struct table *table, struct text text);
void table_clear(struct table *table);
void table_free(struct table *table);

/* Valid until the next change. */
static inline struct text table_text(const struct table *table, uint32_t index)
{
    const struct table_entry *entry = &table->entries[index];
    return (struct text){(const char *)table->bytes.data + entry->offset, entry->size};
}
