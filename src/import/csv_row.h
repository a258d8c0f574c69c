/* Splits one row of CSV text into fields. */
#pragma once

#include "base/buffer.h"

#define CSV_MOST_FIELDS 65536

/* Zeroed is empty. */
struct csv_row {
    struct buffer bytes; /* the fields, each followed by NUL */
    struct csv_field {
        size_t offset, size;
    } * fields;
    size_t count, capacity;
    int64_t line_ends;
    bool has_line_end, is_in_quotes; /* how it ended */
};

/*
 * Gives the bytes that the row took. Unless it `has_line_end`, more text could change it. It ends
 * early after CSV_MOST_FIELDS.
 */
size_t csv_row_split(struct csv_row *row, struct text text, char delimiter);
/* Makes one field of `first` and the `more` after it. */
void csv_row_join(struct csv_row *row, size_t first, size_t more, char delimiter);
/* Ends each field before the white space that follows it, and starts it after any that leads. */
void csv_row_trim(struct csv_row *row);
void csv_row_free(struct csv_row *row);

/* Empty if the row is shorter. */
static inline struct text csv_row_field(const struct csv_row *row, size_t index)
{
    if (index >= row->count)
        return text_of("");
    return (struct text){(const char *)row->bytes.data + row->fields[index].offset,
                         row->fields[index].size};
}
