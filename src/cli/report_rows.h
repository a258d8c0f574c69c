/* Which ranks the report's tables have a row for, and how much room they may take. */
#pragma once

#include "analysis/overview.h"
#include "base/grid.h"

struct report_layout {
    size_t ranks;   /* 1, 3, or SIZE_MAX for all */
    size_t routes;  /* of collectives */
    bool is_wide;   /* with pids, workers and whole host names */
    bool has_parts; /* as a table, and not as their mean */
    bool is_spaced; /* with blank lines */
};

struct report_rows {
    struct report_layout layout;
    const struct rank_overview **ranks;
    size_t count;
};

/* Of fewer than all: those that work most, in the middle and least, and the findings' culprits. */
struct report_rows report_rows_choose(const struct overview *overview, struct report_layout layout);
/* A blank line, if the layout has room for it. */
void report_rows_gap(const struct report_rows *rows, struct buffer *out);
/* A name that is too long loses its domain, and then its start, as numbers come last. */
void report_add_host(struct grid *grid, const char *host, size_t columns);
