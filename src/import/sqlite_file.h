/* A peer's SQLite database, which is trusted with nothing. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "base/error.h"

/*
 * NULL on failure. It writes nothing beside the file, runs none of its views, and ends a query that
 * takes far more work than a file of its size could need.
 */
sqlite3 *sqlite_file_open(const char *path, struct error *err);
bool sqlite_file_has_table(sqlite3 *database, const char *name);
