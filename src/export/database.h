/* An SQLite file of plain tables, which appears whole or not at all. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "base/text.h"

struct database;
/* Belongs to its database. Several may be filled at once. */
struct database_table;

/*
 * `path` is as for output_open(), or NULL for a database that lasts only until it is closed. NULL
 * if it fails. Later failures show in database_commit().
 */
struct database *database_open(const char *path, struct error *err);
void database_execute(struct database *database, const char *sql);
/* `columns` is SQL, as in "id INTEGER, \"Time(us)\" REAL, name TEXT". */
struct database_table *database_add_table(struct database *database, const char *name,
                                          const char *columns);

/* Cells fill a row from the left, and those left over are null. Text is made UTF-8. */
void database_put_text(struct database_table *table, struct text text);
void database_put_integer(struct database_table *table, int64_t value);
void database_put_real(struct database_table *table, double value);
void database_put_null(struct database_table *table);
void database_end_row(struct database_table *table);

bool database_has_failed(const struct database *database);
/* In place of a commit: gives its connection, to read with. NULL if anything has failed. */
sqlite3 *database_finish(struct database *database, struct error *err);
int database_commit(struct database *database, struct error *err);
/* Removes what was not committed. Accepts NULL. */
void database_close(struct database *database);
