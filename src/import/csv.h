/*
 * A peer's CSV table, a row at a time, with its columns found by name. A table that a spreadsheet
 * saved again reads like the original: with a BOM, CRLF, semicolons or tabs, decimal commas, GBK or
 * UTF-16, blank or title rows, and columns in another order or case.
 */
#pragma once

#include "base/error.h"
#include "model/notes.h"

enum csv_column_flag {
    CSV_OPTIONAL = 1,
    /* Its writer does not quote it, so a row's surplus fields are part of it. For one column. */
    CSV_HOLDS_COMMAS = 2,
};

/*
 * A list of these ends with a zeroed one, and a column is asked for by its index in the list.
 * `names` are alternatives, as in "Op Name|Name". Case, spaces, _ and () do not matter.
 */
struct csv_column {
    const char *names;
    unsigned flags;
};

struct csv;

/* Whether the start of a file has a header with every column that is not optional. */
bool csv_head_has(struct text head, const struct csv_column *columns);
/* The `names` of a column that a header lacks which has many of the others. Else NULL. */
const char *csv_head_lacks(struct text head, const struct csv_column *columns);

/* NULL on failure. `notes` hears of a last row that was cut off, and of times that look rounded. */
struct csv *csv_open(const char *path, const struct csv_column *columns, struct notes *notes,
                     struct error *err);
/* Accepts NULL. */
void csv_close(struct csv *csv);
bool csv_has_column(const struct csv *csv, int column);
/* 1 for a row, 0 at the end, -1 on failure. Blank rows and repeats of the header are left out. */
int csv_next(struct csv *csv, struct error *err);
/* Where the row begins, from 1. */
int64_t csv_line(const struct csv *csv);
/* Words a failure of this row, after the file and line. Returns -1. */
int csv_fail(const struct csv *csv, struct error *err, const char *format, ...) PRINTF_LIKE(3, 4);

/*
 * In UTF-8, without its quotes or the white space around it, and ended by NUL. Line ends inside it
 * are \n. Empty if the table lacks the column. Valid until the next row.
 */
struct text csv_text(const struct csv *csv, int column);
/* False for an empty field, and for N/A and its like. */
bool csv_has_value(const struct csv *csv, int column);

/*
 * Numbers are read exactly, never through a double. These return 0, or -1 with a message that names
 * the file, line, column and cause. Where an optional column has no value, `*value` stays as it is.
 */
int csv_integer(struct csv *csv, int column, int64_t *value, struct error *err);
/* Decimal, or hexadecimal after 0x. */
int csv_address(struct csv *csv, int column, uint64_t *value, struct error *err);
/* The number times `scale`, rounded: NS_PER_US for a duration in us, 1024 for a size in KB. */
int csv_scaled(struct csv *csv, int column, int64_t scale, int64_t *value, struct error *err);
/* A point in time, in ns. Refuses one that is implausible, or was rounded as in 1.7E+15. */
int csv_time(struct csv *csv, int column, int64_t ns_per_unit, int64_t *ns, struct error *err);
