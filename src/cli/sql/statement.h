/* A user's query: one statement, which may only read. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"

/* NULL, with the tables or columns that there are in the error, if it is none such. */
sqlite3_stmt *statement_prepare(sqlite3 *connection, const char *query, struct error *err);
/* Checks it against the schema, and gives the set of tables that it reads. */
int statement_find_tables(const char *query, uint32_t *tables, struct error *err);
