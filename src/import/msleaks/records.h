/* The rows of a table that msLeaks writes either as CSV or into SQLite, with columns by name. */
#pragma once

#include "import/csv.h"

struct records;

bool records_are_in(const char *path, struct text head, const struct csv_column *columns);
/* A database gives the rows of all its tables that have the columns. NULL on failure. */
struct records *records_open(const char *path, bool is_database, const struct csv_column *columns,
                             struct notes *notes, struct error *err);
void records_close(struct records *records);

static inline bool records_head_is_database(struct text head)
{
    return text_starts_with(head, "SQLite format 3");
}

/* These work as their namesakes in import/csv.h do. */
int records_next(struct records *records, struct error *err);
int records_fail(const struct records *records, struct error *err, const char *cause);
struct text records_text(const struct records *records, int column);
bool records_has_value(const struct records *records, int column);
int records_time(struct records *records, int column, int64_t ns_per_unit, int64_t *ns,
                 struct error *err);
/* Both leave `*value` as it is where the row has none. */
int records_integer(struct records *records, int column, int64_t *value, struct error *err);
int records_address(struct records *records, int column, uint64_t *value, struct error *err);
