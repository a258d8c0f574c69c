#include "export/csv_writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/formula.h"

static struct buffer *begin_cell(struct csv_writer *csv)
{
    if (csv->needs_comma)
        buffer_add_string(csv->out, ",");
    csv->needs_comma = true;
    return csv->out;
}

static void put(struct csv_writer *csv, struct text text, bool quoted)
{
    struct buffer *out = begin_cell(csv);
    for (size_t i = 0; i < text.size && !quoted; i++) {
        char byte = text.data[i];
        quoted = byte == ',' || byte == '"' || byte == '\n' || byte == '\r';
    }
    if (quoted)
        buffer_add_string(out, "\"");
    if (starts_like_a_formula(text))
        buffer_add_string(out, "'");
    size_t copied = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '"' && text.data[i])
            continue;
        escape_utf8(out, (struct text){text.data + copied, i - copied});
        buffer_add_string(out, text.data[i] ? "\"\"" : "\\x00");
        copied = i + 1;
    }
    if (copied < text.size)
        escape_utf8(out, (struct text){text.data + copied, text.size - copied});
    if (quoted)
        buffer_add_string(out, "\"");
}

void csv_put_header(struct csv_writer *csv, const char *names)
{
    buffer_add_string(begin_cell(csv), names);
    csv_end_row(csv);
}

void csv_put_text(struct csv_writer *csv, struct text text)
{
    put(csv, text, false);
}

void csv_put_string(struct csv_writer *csv, const char *string)
{
    put(csv, text_of(string), false);
}

void csv_put_quoted(struct csv_writer *csv, struct text text)
{
    put(csv, text, true);
}

void csv_put_integer(struct csv_writer *csv, int64_t value)
{
    buffer_add_decimal(begin_cell(csv), value);
}

void csv_put_format(struct csv_writer *csv, const char *format, ...)
{
    char *cell = NULL;
    va_list values;
    va_start(values, format);
    int size = vasprintf(&cell, format, values);
    va_end(values);
    csv_put_string(csv, must_exist(size < 0 ? NULL : cell));
    free(cell);
}

void csv_end_row(struct csv_writer *csv)
{
    buffer_add_string(csv->out, "\n");
    csv->needs_comma = false;
}
