/* The tables that have a row for each event, or pair of them. */
#pragma once

#include "export/sqlite/filling.h"

/* Reads `filling->process` once, and not at all if no such table is wanted. */
void event_rows_write(struct filling *filling);
/* `host_counters`, of `filling->process`. */
void event_rows_write_host_counters(struct filling *filling);
