/* The rows of the memory tables. */
#pragma once

#include "analysis/block_lives.h"
#include "analysis/memory.h"
#include "export/sqlite/filling.h"

/* Follows one process from its very start. Zeroed is empty, but for `filling`. */
struct memory_rows {
    struct filling *filling;
    struct ledger ledger;
    /* The sites that have changed since they were last written. */
    bool *has_changed;
    size_t *changed, changed_count, flag_capacity, changed_capacity;
    struct block_lives lives;
};

void memory_rows_take(struct memory_rows *rows, const struct event *event);
/* Writes the blocks that were not freed, and frees it all. */
void memory_rows_finish(struct memory_rows *rows);
/* `memory_pools` and `memory_sites`, as a visitor for memory_survey() with a filling. */
void memory_rows_of_totals(void *context, const struct memory *memory);
