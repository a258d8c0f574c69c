/* The host tables of `steptrace host`, but for the counters. */
#pragma once

#include "analysis/host_tables.h"
#include "base/json.h"

/* Each table has `shown` rows at most. */
void host_tables_as_text(const struct host_tables *tables, size_t shown, struct buffer *out);
void host_tables_as_json(const struct host_tables *tables, struct json *json);
