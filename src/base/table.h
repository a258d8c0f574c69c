/* Numbers distinct texts from 0, in the order in which they first come. Zeroed is empty. */
#pragma once

#include "base/buffer.h"

#define TABLE_MISSING UINT32_MAX

struct table {
    struct buffer bytes; /* every text in order, as buffer_add_text() writes it */
    struct table_entry *entries;
    uint32_t *slots;
    size_t count, entry_capacity, slot_count;
};

uint32_t table_add(struct table *table, struct text text);
uint32_t table_find(const struct table *table, struct text text);
/* Valid until the next change. */
struct text table_text(const struct table *table, uint32_t index);
void table_clear(struct table *table);
void table_free(struct table *table);
