#include "import/msleaks/records.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "import/msleaks/attributes.h"
#include "import/sqlite_file.h"
#include "model/event.h"

#define MAX_COLUMNS 24

struct records {
    const char *path;
    const struct csv_column *columns;
    struct csv *csv;

    sqlite3 *database;
    sqlite3_stmt *tables, *rows;
    int places[MAX_COLUMNS]; /* in `rows`, or -1 */
    int64_t row;
};

static const char *skip_spacing(const char *at)
{
    return at + strspn(at, " _");
}

static bool is_among(const char *name, const char *names)
{
    for (const char *wanted = names; wanted; wanted = strchr(wanted, '|'), wanted += !!wanted) {
        const char *at = skip_spacing(name);
        for (; *at && tolower((uint8_t)*at) == tolower((uint8_t)*wanted); at = skip_spacing(at + 1))
            wanted = skip_spacing(wanted + 1);
        if (!*at && (!*wanted || *wanted == '|'))
            return true;
    }
    return false;
}

static bool find_columns(struct records *records)
{
    for (int column = 0; records->columns[column].names; column++) {
        int place = sqlite3_column_count(records->rows) - 1;
        while (place >= 0 &&
               !is_among(sqlite3_column_name(records->rows, place), records->columns[column].names))
            place--;
        records->places[column] = place;
        if (place < 0 && !(records->columns[column].flags & CSV_OPTIONAL))
            return false;
    }
    return true;
}

static int fail_in_sqlite(const struct records *records, struct error *err)
{
    return error_set(err, "cannot read %s: %s", records->path, sqlite3_errmsg(records->database));
}

static int next_table(struct records *records, struct error *err)
{
    for (;;) {
        sqlite3_finalize(records->rows);
        records->rows = NULL;
        records->row = 0;
        int status = sqlite3_step(records->tables);
        if (status != SQLITE_ROW)
            return status == SQLITE_DONE ? 0 : fail_in_sqlite(records, err);
        char *sql = must_exist(
            sqlite3_mprintf("SELECT * FROM \"%w\"", sqlite3_column_text(records->tables, 0)));
        status = sqlite3_prepare_v2(records->database, sql, -1, &records->rows, NULL);
        sqlite3_free(sql);
        if (status == SQLITE_OK && find_columns(records))
            return 1;
    }
}

static int open_database(struct records *records, struct error *err)
{
    /* Views and virtual tables, which have no pages, would run the file's own SQL. */
    static const char tables[] = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage";
    records->database = sqlite_file_open(records->path, err);
    if (!records->database)
        return -1;
    int status = sqlite3_prepare_v2(records->database, tables, -1, &records->tables, NULL);
    return status == SQLITE_OK ? next_table(records, err) : fail_in_sqlite(records, err);
}

struct records *records_open(const char *path, bool is_database, const struct csv_column *columns,
                             struct notes *notes, struct error *err)
{
    struct records *records = xcalloc(1, sizeof *records);
    *records = (struct records){path, columns};
    if (is_database ? open_database(records, err) >= 0
                    : (records->csv = csv_open(path, columns, notes, err)) != NULL)
        return records;
    records_close(records);
    return NULL;
}

void records_close(struct records *records)
{
    csv_close(records->csv);
    sqlite3_finalize(records->rows);
    sqlite3_finalize(records->tables);
    sqlite3_close(records->database);
    free(records);
}

bool records_are_in(const char *path, struct text head, const struct csv_column *columns)
{
    if (!records_head_is_database(head))
        return csv_head_has(head, columns);
    struct error ignored;
    struct records *records = records_open(path, true, columns, NULL, &ignored);
    /* One that is damaged should get its own message. */
    if (!records)
        return memmem(head.data, head.size, "\"Event Type\"", strlen("\"Event Type\"")) != NULL;
    bool has_table = records->rows;
    records_close(records);
    return has_table;
}

int records_next(struct records *records, struct error *err)
{
    if (records->csv)
        return csv_next(records->csv, err);
    while (records->rows) {
        int status = sqlite3_step(records->rows);
        records->row++;
        if (status != SQLITE_DONE)
            return status == SQLITE_ROW ? 1 : fail_in_sqlite(records, err);
        if (next_table(records, err) < 0)
            return -1;
    }
    return 0;
}

int records_fail(const struct records *records, struct error *err, const char *cause)
{
    if (records->csv)
        return csv_fail(records->csv, err, "%s", cause);
    return error_set(err, "%s, row %" PRId64 " of %s: %s", records->path, records->row,
                     sqlite3_column_text(records->tables, 0), cause);
}

struct text records_text(const struct records *records, int column)
{
    if (records->csv)
        return csv_text(records->csv, column);
    int place = records->places[column];
    const char *text = place < 0 ? NULL : (const char *)sqlite3_column_text(records->rows, place);
    return text_of(text ? text : "");
}

bool records_has_value(const struct records *records, int column)
{
    if (records->csv)
        return csv_has_value(records->csv, column);
    struct text text = records_text(records, column);
    return text.size && !text_equal(text, text_of("N/A"));
}

static int refuse_cell(const struct records *records, int column, const char *what,
                       struct error *err)
{
    struct error cause;
    const char *names = records->columns[column].names;
    error_set(&cause, "%.*s is '%.80s', which is not %s", (int)strcspn(names, "|"), names,
              records_text(records, column).data, what);
    return records_fail(records, err, cause.message);
}

int records_address(struct records *records, int column, uint64_t *value, struct error *err)
{
    if (!records_has_value(records, column))
        return 0;
    if (records->csv)
        return csv_address(records->csv, column, value, err);
    return attribute_number(records_text(records, column), value)
               ? 0
               : refuse_cell(records, column, "a whole number", err);
}

int records_integer(struct records *records, int column, int64_t *value, struct error *err)
{
    if (records->csv && records_has_value(records, column))
        return csv_integer(records->csv, column, value, err);
    return records_address(records, column, (uint64_t *)value, err);
}

int records_time(struct records *records, int column, int64_t ns_per_unit, int64_t *ns,
                 struct error *err)
{
    if (records->csv)
        return csv_time(records->csv, column, ns_per_unit, ns, err);
    int64_t units = -1;
    if (records_integer(records, column, &units, err) < 0)
        return -1;
    *ns = saturating_multiply(units, ns_per_unit);
    return time_is_plausible(*ns) ? 0 : refuse_cell(records, column, "a possible time", err);
}
