/* Writes CSV and places its commas. No cell of text can be taken for a formula. */
#pragma once

#include "base/buffer.h"

struct csv_writer {
    struct buffer *out; /* such as an output's `pending` */
    bool needs_comma;
};

/* A whole row of the program's own words, with its commas, as it is. */
void csv_put_header(struct csv_writer *csv, const char *names);
/*
 * As UTF-8, and quoted if need be. Text that starts with = + - or @, after any blanks and
 * apostrophes, gets an apostrophe before it, unless it is a plain number.
 */
void csv_put_text(struct csv_writer *csv, struct text text);
void csv_put_string(struct csv_writer *csv, const char *string);
/* The same, but always in quotes. */
void csv_put_quoted(struct csv_writer *csv, struct text text);
void csv_put_integer(struct csv_writer *csv, int64_t value);
/* Formats, and then as csv_put_text(). */
void csv_put_format(struct csv_writer *csv, const char *format, ...) PRINTF_LIKE(2, 3);
void csv_end_row(struct csv_writer *csv);
