#include "import/csv_row.h"

#include <stdlib.h>

static bool ends_field(char c, char delimiter)
{
    return c == delimiter || c == '\n' || c == '\r';
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n';
}

static const char *skip_padding(const char *at, const char *end, char delimiter)
{
    while (at < end && *at != delimiter && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

static const char *skip_line_end(const char *at, const char *end)
{
    return at + (*at == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1);
}

/* msLeaks does not double the quotes inside a field, so only one at the field's end closes it. */
static const char *take_quoted(struct csv_row *row, const char *at, const char *end, char delimiter)
{
    while (at < end) {
        const char *plain = at;
        while (at < end && *at != '"' && *at != '\n' && *at != '\r')
            at++;
        buffer_add(&row->bytes, plain, (size_t)(at - plain));
        if (at == end)
            break;
        if (*at != '"') {
            buffer_add(&row->bytes, "\n", 1);
            row->line_ends++;
            at = skip_line_end(at, end);
            continue;
        }
        const char *after = skip_padding(at + 1, end, delimiter);
        if (after == end || ends_field(*after, delimiter))
            return after;
        buffer_add(&row->bytes, "\"", 1);
        at += at[1] == '"' ? 2 : 1;
    }
    row->is_in_quotes = true;
    return end;
}

static const char *take_field(struct csv_row *row, const char *at, const char *end, char delimiter)
{
    size_t offset = row->bytes.size;
    const char *begin = at;
    at = skip_padding(at, end, delimiter);
    if (at < end && *at == '"') {
        at = take_quoted(row, at + 1, end, delimiter);
    } else {
        while (at < end && !ends_field(*at, delimiter))
            at++;
        buffer_add(&row->bytes, begin, (size_t)(at - begin));
    }
    ARRAY_RESERVE(row->fields, row->capacity, row->count + 1);
    row->fields[row->count++] = (struct csv_field){offset, row->bytes.size - offset};
    buffer_add(&row->bytes, "", 1);
    return at;
}

size_t csv_row_split(struct csv_row *row, struct text text, char delimiter)
{
    const char *at = text.data, *end = text.data + text.size;
    row->bytes.size = row->count = 0;
    row->line_ends = 0;
    row->has_line_end = row->is_in_quotes = false;
    while ((at = take_field(row, at, end, delimiter)) < end && row->count < CSV_MOST_FIELDS) {
        if (*at != delimiter) {
            row->has_line_end = true;
            row->line_ends++;
            at = skip_line_end(at, end);
            break;
        }
        at++;
    }
    return (size_t)(at - text.data);
}

void csv_row_join(struct csv_row *row, size_t first, size_t more, char delimiter)
{
    struct csv_field *field = &row->fields[first];
    for (size_t i = 1; i <= more; i++) {
        row->bytes.data[field->offset + field->size] = (uint8_t)delimiter;
        field->size += 1 + field[i].size;
    }
    memmove(field + 1, field + 1 + more, (row->count - first - more - 1) * sizeof *field);
    row->count -= more;
}

void csv_row_trim(struct csv_row *row)
{
    char *bytes = (char *)row->bytes.data;
    for (struct csv_field *field = row->fields; field < row->fields + row->count; field++) {
        while (field->size && is_space(bytes[field->offset + field->size - 1]))
            bytes[field->offset + --field->size] = '\0';
        for (; field->size && is_space(bytes[field->offset]); field->size--)
            field->offset++;
    }
}

void csv_row_free(struct csv_row *row)
{
    buffer_free(&row->bytes);
    free(row->fields);
}
