#include "export/msprof/sheet.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/json.h"
#include "base/output.h"
#include "export/csv_writer.h"

#define SLICE_ROWS 1000000
#define MISSING "N/A"

struct sheet {
    struct msprof_writing *writing;
    const char *name;
    char *header;
    const char *column; /* the next, in `header` */
    struct buffer row, number;
    struct csv_writer csv;
    struct output output;
    bool is_open, is_always;
    int64_t rows, slice; /* rows of this slice */
};

struct sheet *sheet_open(struct msprof_writing *writing, const char *name, const char *header,
                         bool is_always)
{
    struct sheet *sheet = xcalloc(1, sizeof *sheet);
    *sheet = (struct sheet){writing, name, xstrdup(header), .csv = {&sheet->row},
                            .is_always = is_always};
    sheet->column = sheet->header;
    return sheet;
}

static bool is_json(const struct sheet *sheet)
{
    return sheet->writing->options->tables_as_json;
}

static bool is_wanted(const struct sheet *sheet)
{
    return !sheet->writing->options->database_only && !writing_has_failed(sheet->writing);
}

static char *path_of(const struct sheet *sheet, bool is_sliced)
{
    char slice[32] = "";
    if (is_sliced)
        snprintf(slice, sizeof slice, "_slice_%" PRId64, sheet->slice);
    return xasprintf("%s/%s%s_%s.%s", sheet->writing->directory, sheet->name, slice,
                     sheet->writing->stamp, is_json(sheet) ? "json" : "csv");
}

static void begin_file(struct sheet *sheet)
{
    char *path = path_of(sheet, sheet->slice > 0);
    struct error err;
    if (output_open(&sheet->output, path, &err) < 0)
        writing_fail(sheet->writing, &err);
    free(path);
    sheet->is_open = true;
    sheet->rows = 0;
    if (is_json(sheet))
        buffer_add_string(&sheet->output.pending, "[");
    else
        csv_put_header(&(struct csv_writer){&sheet->output.pending}, sheet->header);
}

static void end_file(struct sheet *sheet)
{
    struct error err;
    buffer_add_string(&sheet->output.pending, is_json(sheet) ? "]\n" : "");
    if (is_wanted(sheet) && output_commit(&sheet->output, &err) < 0)
        writing_fail(sheet->writing, &err);
    output_close(&sheet->output);
}

static void next_slice(struct sheet *sheet)
{
    end_file(sheet);
    char *whole = path_of(sheet, false), *first = path_of(sheet, true);
    struct error err;
    if (!sheet->slice && rename(whole, first) < 0) {
        error_from_errno(&err, "cannot write %s", first);
        writing_fail(sheet->writing, &err);
    }
    free(whole);
    free(first);
    sheet->slice++;
    begin_file(sheet);
}

static void put(struct sheet *sheet, struct text text, bool is_number)
{
    if (!is_json(sheet))
        return csv_put_text(&sheet->csv, text);
    struct text key = {sheet->column, strcspn(sheet->column, ",")};
    sheet->column += key.size + (sheet->column[key.size] == ',');
    buffer_add_string(&sheet->row, sheet->row.size ? "," : "{");
    escape_json(&sheet->row, key);
    buffer_add_string(&sheet->row, ":");
    if (is_number)
        buffer_add(&sheet->row, text.data, text.size);
    else
        escape_json(&sheet->row, text);
}

void sheet_text(struct sheet *sheet, struct text text)
{
    put(sheet, text.size ? text : text_of(MISSING), false);
}

void sheet_string(struct sheet *sheet, const char *string)
{
    sheet_text(sheet, text_of(string));
}

void sheet_missing(struct sheet *sheet, int count)
{
    while (count--)
        sheet_string(sheet, MISSING);
}

static void put_number(struct sheet *sheet, bool is_known, bool is_text)
{
    if (is_known)
        put(sheet, buffer_text(&sheet->number), !is_text);
    else
        sheet_missing(sheet, 1);
    sheet->number.size = 0;
}

static void add_microseconds(struct buffer *number, int64_t ns)
{
    json_thousandths(&(struct json){number}, NULL, ns);
}

static void drop_zeroes(struct buffer *number)
{
    while (number->data[number->size - 1] == '0')
        number->size--;
    number->size -= number->data[number->size - 1] == '.';
}

void sheet_integer(struct sheet *sheet, int64_t value)
{
    buffer_add_decimal(&sheet->number, value);
    put_number(sheet, value >= 0, false);
}

void sheet_duration(struct sheet *sheet, int64_t ns)
{
    add_microseconds(&sheet->number, ns);
    put_number(sheet, ns >= 0, false);
}

void sheet_short_duration(struct sheet *sheet, int64_t ns)
{
    add_microseconds(&sheet->number, ns);
    drop_zeroes(&sheet->number);
    put_number(sheet, ns >= 0, false);
}

void sheet_real(struct sheet *sheet, long double value)
{
    /* printf would round a tie to the even side. */
    buffer_printf(&sheet->number, "%.3Lf", value + 1e-8L);
    drop_zeroes(&sheet->number);
    put_number(sheet, value >= 0, false);
}

void sheet_time(struct sheet *sheet, int64_t ns)
{
    add_microseconds(&sheet->number, ns);
    /* The tab keeps a spreadsheet from rounding it. */
    buffer_add_string(&sheet->number, is_json(sheet) ? "" : "\t");
    put_number(sheet, ns >= 0, true);
}

void sheet_end_row(struct sheet *sheet)
{
    if (is_json(sheet))
        buffer_add_string(&sheet->row, "}");
    else
        csv_end_row(&sheet->csv);
    if (is_wanted(sheet)) {
        if (!sheet->is_open)
            begin_file(sheet);
        else if (sheet->rows == (sheet->writing->options->slice_rows ?: SLICE_ROWS))
            next_slice(sheet);
        if (sheet->rows++ && is_json(sheet))
            buffer_add_string(&sheet->output.pending, ",\n");
        buffer_add(&sheet->output.pending, sheet->row.data, sheet->row.size);
        output_drain(&sheet->output);
    }
    sheet->row.size = 0;
    sheet->column = sheet->header;
}

void sheet_close(struct sheet *sheet)
{
    if (!sheet->is_open && sheet->is_always && is_wanted(sheet))
        begin_file(sheet);
    if (sheet->is_open)
        end_file(sheet);
    buffer_free(&sheet->row);
    buffer_free(&sheet->number);
    free(sheet->header);
    free(sheet);
}
