/* One of msprof's tables, as CSV or JSON. A long one is cut into slices. */
#pragma once

#include "export/msprof/writing.h"

struct sheet;

/* `header` has the columns between commas. Without rows there is no file, unless `is_always`. */
struct sheet *sheet_open(struct msprof_writing *writing, const char *name, const char *header,
                         bool is_always);
void sheet_close(struct sheet *sheet);

/* N/A if it is empty. */
void sheet_text(struct sheet *sheet, struct text text);
void sheet_string(struct sheet *sheet, const char *string);
/* Each number is N/A if it is negative. */
void sheet_integer(struct sheet *sheet, int64_t value);
/* In microseconds, with three decimals. */
void sheet_duration(struct sheet *sheet, int64_t ns);
/* The same without zeroes at the end. */
void sheet_short_duration(struct sheet *sheet, int64_t ns);
void sheet_real(struct sheet *sheet, long double value);
/* Since the epoch. It is text, since no double holds all its digits. */
void sheet_time(struct sheet *sheet, int64_t ns);
void sheet_missing(struct sheet *sheet, int count);
void sheet_end_row(struct sheet *sheet);
