/* Calls summed up by name and file, each with the line that made most of them. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "model/stacks.h"

struct timed_call {
    struct text name, file;
    uint32_t stack;
    bool is_io;
    int64_t ns, bytes; /* bytes are -1 where none move */
    int64_t weight;    /* its say in which line is shown */
};

struct call_row {
    struct text name, file, where; /* set by call_table_finish(); the last two may be empty */
    bool is_io;
    int64_t count, total_ns, min_ns, max_ns, bytes;
};

struct call_table {
    struct call_row *rows; /* once finished, the longest total first */
    size_t count, capacity;
    struct table keys, places;
    struct buffer key;
    struct map by_stack, by_place; /* a row and a stack or place, to their weight */
};

void call_table_add(struct call_table *table, struct timed_call call);
/* A stack's number means something in its own process only. */
void call_table_end_process(struct call_table *table, const struct stacks *stacks);
void call_table_finish(struct call_table *table);
void call_table_free(struct call_table *table);
