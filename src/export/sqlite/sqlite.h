/* A run as an SQLite database: see docs/outputs/sql.md. */
#pragma once

#include "export/database.h"
#include "export/exporter.h"

/* Makes every table, and fills those in `wanted`, a set as in schema.h. Adds to the run's notes. */
void sqlite_fill(struct database *database, const struct run_part *run, uint32_t wanted);
int sqlite_write(const struct export_request *request, const char *path, struct error *err);
