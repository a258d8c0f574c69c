/*
 * The tables of a run, as docs/outputs/sql.md describes them. Tables, and columns at a table's end,
 * may be added. Any other change breaks users' queries, and needs a new version.
 */
#pragma once

#include <stdint.h>

#define SCHEMA_VERSION 1
/* "STPT", in the file's header. */
#define SCHEMA_APPLICATION_ID 0x53545054

enum sql_table {
    SQL_RUN,
    SQL_PROCESSES,
    SQL_RANKS,
    SQL_THREADS,
    SQL_STEPS,
    SQL_SPANS,
    SQL_MARKS,
    SQL_OPERATORS,
    SQL_COLLECTIVES,
    SQL_DEVICE_TASKS,
    SQL_MEMORY_POOLS,
    SQL_MEMORY_STEPS,
    SQL_MEMORY_SITES,
    SQL_MEMORY_SITE_CHANGES,
    SQL_MEMORY_BLOCKS,
    SQL_STACKS,
    SQL_COUNTERS,
    SQL_HOST_COUNTERS,
    SQL_SAMPLES,
    SQL_BLOCKING_CALLS,
    SQL_FINDINGS,
    SQL_FINDING_RANKS,
    SQL_NOTES,
    SQL_TABLE_COUNT
};

/* A set of tables has a bit for each. */
#define SQL_BIT(table) (UINT32_C(1) << (table))
#define SQL_EVERY_TABLE (SQL_BIT(SQL_TABLE_COUNT) - 1)

extern const struct sql_definition {
    const char *name, *columns;
} sql_schema[SQL_TABLE_COUNT];
