/* One dump file of msLeaks, as CSV or SQLite. It appears whole or not at all. */
#pragma once

#include "base/output.h"
#include "export/csv_writer.h"
#include "export/database.h"

struct msleaks_row {
    const char *event, *type;
    struct text name; /* empty for none */
    int64_t id, time_ns;
    uint32_t thread;
    int64_t device; /* -1 for the host */
    bool has_address;
    uint64_t address;
};

struct msleaks_file {
    int64_t pid, last_id;
    /* Of the next row, which empties them. */
    struct buffer attributes, python_stack, native_stack;

    struct output output;
    struct csv_writer csv;
    struct database *database;
    struct database_table *table;
};

/* With a `table`, it is a database. The struct must stay where it is. */
int msleaks_file_open(struct msleaks_file *file, const char *path, const char *table,
                      struct error *err);
/* The value must need no escaping. */
void msleaks_file_attribute(struct msleaks_file *file, const char *key, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* A row without an id gets the next. */
void msleaks_file_put(struct msleaks_file *file, struct msleaks_row row);
/* Also closes it. */
int msleaks_file_commit(struct msleaks_file *file, struct error *err);
