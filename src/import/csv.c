#include "import/csv.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/formula.h"
#include "import/csv_number.h"
#include "import/csv_row.h"
#include "import/text_window.h"
#include "model/event.h"

#define LONGEST_ROW (4 << 20)
#define MOST_TITLE_ROWS 20
#define COLUMNS_OF_A_LIKENESS 4
#define ROWS_FOR_HABITS 200
#define NOWHERE SIZE_MAX
/* A spreadsheet keeps 15 digits. So many times that end in zeros after those are no accident. */
#define SPREADSHEET_DIGITS 15
#define FEWEST_ROUND_TIMES 8

struct place {
    size_t field;
    char name[64];           /* as the file has it */
    struct buffer converted; /* from GBK */
    bool is_converted;
};

struct csv {
    struct text_window window;
    struct notes *notes;
    const struct csv_column *columns;
    struct place *places;
    size_t column_count, width;
    iconv_t from_utf8, from_gbk; /* NULL until they are needed */
    struct csv_row row;
    struct number_habits habits;
    int64_t line, next_line;
    int64_t times, round_times, rounding_ns;
};

static struct text unread(const struct csv *csv)
{
    return (struct text){csv->window.at, (size_t)(csv->window.end - csv->window.at)};
}

/* Takes a row of what has been read so far, and is false if there is none. */
static bool split_row(struct csv *csv)
{
    if (!unread(csv).size)
        return false;
    csv->window.at += csv_row_split(&csv->row, unread(csv), csv->habits.delimiter);
    csv->line = csv->next_line;
    csv->next_line += csv->row.line_ends;
    return true;
}

/* A Chinese keyboard types full-width brackets. */
static size_t skip_punctuation(struct text name, size_t at)
{
    while (at < name.size) {
        struct text rest = {name.data + at, name.size - at};
        if (*rest.data && strchr(" _\t\n()", *rest.data))
            at++;
        else if (text_starts_with(rest, "\uff08") || text_starts_with(rest, "\uff09"))
            at += 3;
        else
            break;
    }
    return at;
}

static bool is_same_name(struct text a, struct text b)
{
    for (size_t i = 0, k = 0;; i++, k++) {
        i = skip_punctuation(a, i);
        k = skip_punctuation(b, k);
        if (i == a.size || k == b.size)
            return i == a.size && k == b.size;
        if (tolower((uint8_t)a.data[i]) != tolower((uint8_t)b.data[k]))
            return false;
    }
}

static size_t find_field(const struct csv_row *row, const char *names)
{
    for (const char *name = names;; name++) {
        struct text wanted = {name, strcspn(name, "|")};
        for (size_t i = 0; i < row->count; i++)
            if (is_same_name(csv_row_field(row, i), wanted))
                return i;
        name += wanted.size;
        if (!*name)
            return NOWHERE;
    }
}

struct nearest_header {
    size_t found;
    const char *missing;
};

/* `nearest` may be NULL, which is quicker: every file of an import is tried as every table. */
static bool take_as_header(struct csv *csv, struct nearest_header *nearest)
{
    struct nearest_header this = {0};
    for (size_t i = 0; i < csv->column_count; i++) {
        struct place *place = &csv->places[i];
        place->field = find_field(&csv->row, csv->columns[i].names);
        text_copy(place->name, sizeof place->name, csv_row_field(&csv->row, place->field));
        this.found += place->field != NOWHERE;
        if (place->field == NOWHERE && !(csv->columns[i].flags & CSV_OPTIONAL) && !this.missing)
            this.missing = csv->columns[i].names;
        if (this.missing && !nearest)
            return false;
    }
    if (this.missing && (this.found > nearest->found || !nearest->missing))
        *nearest = this;
    csv->width = csv->row.count;
    return !this.missing && this.found;
}

static bool is_blank(const struct csv_row *row)
{
    for (size_t i = 0; i < row->count; i++)
        if (row->fields[i].size)
            return false;
    return true;
}

static bool find_header(struct csv *csv, struct nearest_header *nearest)
{
    const char *start = csv->window.at;
    for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
        csv->habits.delimiter = *delimiter;
        csv->window.at = start;
        csv->next_line = 1;
        for (int titles = 0; titles <= MOST_TITLE_ROWS && split_row(csv);) {
            csv_row_trim(&csv->row);
            if (is_blank(&csv->row))
                continue;
            if (take_as_header(csv, nearest))
                return true;
            titles++;
        }
    }
    return false;
}

/* So that an early "1,234" is read in the light of the rows after it. */
static void learn_habits(struct csv *csv)
{
    const char *position = csv->window.at;
    int64_t line = csv->next_line;
    for (int rows = 0; rows < ROWS_FOR_HABITS && split_row(csv) && csv->row.has_line_end; rows++) {
        csv_row_trim(&csv->row);
        struct decimal number;
        for (size_t i = 0; i < csv->column_count; i++)
            decimal_read(csv_row_field(&csv->row, csv->places[i].field), false, &csv->habits,
                         &number);
    }
    csv->window.at = position;
    csv->next_line = line;
}

static struct csv *make_csv(const struct csv_column *columns)
{
    struct csv *csv = xcalloc(1, sizeof *csv);
    csv->columns = columns;
    while (columns[csv->column_count].names)
        csv->column_count++;
    csv->places = xcalloc(csv->column_count + 1, sizeof *csv->places);
    return csv;
}

bool csv_head_has(struct text head, const struct csv_column *columns)
{
    struct csv *csv = make_csv(columns);
    struct error err;
    bool has = text_window_over(&csv->window, head, &err) == 0 && find_header(csv, NULL);
    csv_close(csv);
    return has;
}

const char *csv_head_lacks(struct text head, const struct csv_column *columns)
{
    struct csv *csv = make_csv(columns);
    struct nearest_header nearest = {0};
    struct error err;
    bool lacks = text_window_over(&csv->window, head, &err) == 0 && !find_header(csv, &nearest) &&
                 nearest.found >= COLUMNS_OF_A_LIKENESS;
    csv_close(csv);
    return lacks ? nearest.missing : NULL;
}

struct csv *csv_open(const char *path, const struct csv_column *columns, struct notes *notes,
                     struct error *err)
{
    struct csv *csv = make_csv(columns);
    struct nearest_header nearest = {0};
    csv->notes = notes;
    if (text_window_open(&csv->window, path, err) == 0) {
        if (find_header(csv, &nearest)) {
            learn_habits(csv);
            return csv;
        }
        if (nearest.missing)
            error_set(err, "%s has no column '%.*s'", path, (int)strcspn(nearest.missing, "|"),
                      nearest.missing);
        else
            error_set(err, "%s has no header row", path);
    }
    csv_close(csv);
    return NULL;
}

void csv_close(struct csv *csv)
{
    if (!csv)
        return;
    if (csv->times >= FEWEST_ROUND_TIMES && csv->round_times == csv->times)
        notes_add(csv->notes,
                  "Every time in %s is a multiple of %s, as when a spreadsheet has kept only %d "
                  "digits. Close events may be out of order: the original file is exact.",
                  input_path(csv->window.input), duration_label(csv->rounding_ns).text,
                  SPREADSHEET_DIGITS);
    iconv_t converters[] = {csv->from_utf8, csv->from_gbk};
    for (size_t i = 0; i < COUNT_OF(converters); i++)
        if (converters[i])
            iconv_close(converters[i]);
    for (size_t i = 0; i < csv->column_count; i++)
        buffer_free(&csv->places[i].converted);
    text_window_close(&csv->window);
    csv_row_free(&csv->row);
    free(csv->places);
    free(csv);
}

bool csv_has_column(const struct csv *csv, int column)
{
    return csv->places[column].field != NOWHERE;
}

int64_t csv_line(const struct csv *csv)
{
    return csv->line;
}

int csv_fail(const struct csv *csv, struct error *err, const char *format, ...)
{
    char cause[sizeof err->message];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    return error_set(err, "%s, line %" PRId64 ": %s", input_path(csv->window.input), csv->line,
                     cause);
}

static int read_whole_row(struct csv *csv, struct error *err)
{
    for (;;) {
        const char *position = csv->window.at;
        int64_t line = csv->next_line;
        bool has_row = split_row(csv);
        if (has_row && csv->row.count == CSV_MOST_FIELDS)
            return csv_fail(csv, err, "the row has too many fields");
        /* At the end of what was read, even a line end may be half of one. */
        if (unread(csv).size || csv->window.has_ended)
            return has_row;
        if (csv->window.at - position > LONGEST_ROW)
            return csv_fail(csv, err, "%s",
                            csv->row.is_in_quotes ? "a quote is not closed within 4 MiB"
                                                  : "the row is longer than 4 MiB");
        csv->window.at = position;
        csv->next_line = line;
        if (text_window_advance(&csv->window, err) < 0)
            return -1;
    }
}

static bool was_cut_off(const struct csv *csv)
{
    if (csv->row.has_line_end)
        return false;
    if (csv->row.is_in_quotes || input_was_cut(csv->window.input))
        return true;
    for (size_t i = 0; i < csv->column_count && csv->row.count < csv->width; i++)
        if (csv_has_column(csv, (int)i) && csv->places[i].field + 1 >= csv->row.count)
            return true;
    return false;
}

static int fit_to_header(struct csv *csv, struct error *err)
{
    struct csv_row *row = &csv->row;
    for (size_t i = 0; i < csv->column_count && row->count > csv->width; i++)
        if (csv->columns[i].flags & CSV_HOLDS_COMMAS && csv_has_column(csv, (int)i))
            csv_row_join(row, csv->places[i].field, row->count - csv->width, ',');
    csv_row_trim(row);
    for (size_t i = csv->width; i < row->count; i++)
        if (row->fields[i].size)
            return csv_fail(csv, err, "the row has %zu fields, and the header %zu", row->count,
                            csv->width);
    return 0;
}

static bool repeats_header(const struct csv *csv)
{
    for (size_t i = 0; i < csv->column_count; i++) {
        struct text field = csv_row_field(&csv->row, csv->places[i].field);
        if (!text_equal(field, text_of(csv->places[i].name)))
            return false;
    }
    return true;
}

static bool converts_whole(iconv_t *converter, const char *encoding, struct text text,
                           struct buffer *out)
{
    iconv_t opened = *converter ?: iconv_open("UTF-8", encoding);
    if ((intptr_t)opened == -1)
        return false;
    *converter = opened;
    size_t room = 2 * text.size;
    out->size = 0;
    char *from = (char *)text.data, *to = (char *)buffer_room(out, room);
    iconv(opened, &from, &text.size, &to, &room);
    out->size = (size_t)((uint8_t *)to - out->data);
    return !text.size;
}

/* GBK hides no delimiter in its characters, so it can wait until the fields are split. */
static void convert_gbk(struct csv *csv, struct place *place)
{
    struct text text = csv_row_field(&csv->row, place->field);
    uint8_t bits = 0;
    for (size_t i = 0; i < text.size; i++)
        bits |= (uint8_t)text.data[i];
    place->is_converted = bits >= 0x80 &&
                          !converts_whole(&csv->from_utf8, "UTF-8", text, &place->converted) &&
                          converts_whole(&csv->from_gbk, "GB18030", text, &place->converted);
    if (place->is_converted)
        buffer_string(&place->converted);
}

int csv_next(struct csv *csv, struct error *err)
{
    int status;
    while ((status = read_whole_row(csv, err)) > 0) {
        if (csv->row.is_in_quotes && csv->row.line_ends)
            notes_add(csv->notes,
                      "%s, line %" PRId64 ": a quote is never closed, so the %" PRId64
                      " lines from there on are left out.",
                      input_path(csv->window.input), csv->line, csv->row.line_ends + 1);
        if (!csv->row.is_in_quotes && fit_to_header(csv, err) < 0)
            return -1;
        if (is_blank(&csv->row) || repeats_header(csv))
            continue;
        if (was_cut_off(csv))
            break;
        if (!csv->row.has_line_end && csv->row.count < csv->width)
            notes_add(csv->notes,
                      "%s ends in the middle of line %" PRId64 ", so later rows may be missing.",
                      input_path(csv->window.input), csv->line);
        for (size_t i = 0; i < csv->column_count; i++)
            convert_gbk(csv, &csv->places[i]);
        return 1;
    }
    if (status > 0 || (status == 0 && input_was_cut(csv->window.input)))
        notes_add(csv->notes, "%s was cut off at line %" PRId64 ". The rows before it are read.",
                  input_path(csv->window.input), status ? csv->line : csv->next_line);
    return MIN(status, 0);
}

struct text csv_text(const struct csv *csv, int column)
{
    const struct place *place = &csv->places[column];
    return without_formula_guard(place->is_converted ? buffer_text(&place->converted)
                                                     : csv_row_field(&csv->row, place->field));
}

bool csv_has_value(const struct csv *csv, int column)
{
    static const char *const blanks[] = {"N/A", "NA", "#N/A", "NaN", "None", "null", "-"};
    struct text text = csv_text(csv, column);
    for (size_t i = 0; i < COUNT_OF(blanks) && text.size <= 4; i++)
        if (strcasecmp(text.data, blanks[i]) == 0)
            return false;
    return text.size;
}

static int refuse(const struct csv *csv, int column, const char *cause, struct error *err)
{
    return csv_fail(csv, err, "%s is '%.60s', which %s", csv->places[column].name,
                    csv_text(csv, column).data, cause);
}

static int refuse_rounded(const struct csv *csv, int column, struct error *err)
{
    return refuse(csv, column,
                  "has been rounded, as a spreadsheet does on saving. Use the original file", err);
}

/* 0 where an optional column has no value. */
static int read_number(struct csv *csv, int column, bool is_integer, struct decimal *number,
                       struct error *err)
{
    if (!csv_has_value(csv, column))
        return csv->columns[column].flags & CSV_OPTIONAL
                   ? 0
                   : csv_fail(csv, err, "%s has no value", csv->places[column].name);
    switch (decimal_read(csv_text(csv, column), is_integer, &csv->habits, number)) {
    case DECIMAL_READ:
        return 1;
    case DECIMAL_AMBIGUOUS:
        return refuse(csv, column,
                      "may have a decimal comma or a thousands separator. Write it with neither",
                      err);
    default:
        return refuse(csv, column, "is not a number", err);
    }
}

int csv_integer(struct csv *csv, int column, int64_t *value, struct error *err)
{
    struct decimal number = {0};
    bool is_exact;
    int status = read_number(csv, column, true, &number, err);
    if (status <= 0)
        return status;
    if (number.is_scientific && number.exponent > 0)
        return refuse_rounded(csv, column, err);
    if (!decimal_scale(number, 1, value, &is_exact))
        return refuse(csv, column, "is too large", err);
    return is_exact ? 0 : refuse(csv, column, "is not a whole number", err);
}

int csv_address(struct csv *csv, int column, uint64_t *value, struct error *err)
{
    struct text text = csv_text(csv, column);
    bool is_hexadecimal = strncasecmp(text.data, "0x", 2) == 0;
    if (is_hexadecimal || (text.size && strspn(text.data, "0123456789") == text.size)) {
        char *end;
        errno = 0;
        *value = strtoull(text.data, &end, is_hexadecimal ? 16 : 10);
        return errno || end != text.data + text.size ? refuse(csv, column, "is no address", err)
                                                     : 0;
    }
    int64_t integer = (int64_t)*value;
    int status = csv_integer(csv, column, &integer, err);
    *value = (uint64_t)integer;
    return status;
}

int csv_scaled(struct csv *csv, int column, int64_t scale, int64_t *value, struct error *err)
{
    struct decimal number = {0};
    bool is_exact;
    int status = read_number(csv, column, false, &number, err);
    if (status <= 0)
        return status;
    return decimal_scale(number, scale, value, &is_exact)
               ? 0
               : refuse(csv, column, "is too large", err);
}

static void watch_for_rounding(struct csv *csv, int64_t ns)
{
    int64_t unit = 1;
    for (int64_t rest = ns / 1000000000000000; rest; rest /= 10)
        unit *= 10;
    csv->times += ns != 0;
    if (unit > NS_PER_US && ns % unit == 0) {
        csv->round_times++;
        csv->rounding_ns = unit;
    }
}

int csv_time(struct csv *csv, int column, int64_t ns_per_unit, int64_t *ns, struct error *err)
{
    struct decimal number = {0};
    bool is_exact;
    int status = read_number(csv, column, false, &number, err);
    if (status <= 0)
        return status;
    int64_t last_digit_ns;
    if (number.is_scientific && number.digits &&
        (!decimal_scale((struct decimal){1, number.exponent}, ns_per_unit, &last_digit_ns,
                        &is_exact) ||
         last_digit_ns > NS_PER_US))
        return refuse_rounded(csv, column, err);
    if (!decimal_scale(number, ns_per_unit, ns, &is_exact) || !time_is_plausible(*ns))
        return refuse(csv, column, "is no plausible time", err);
    watch_for_rounding(csv, *ns);
    return 0;
}
