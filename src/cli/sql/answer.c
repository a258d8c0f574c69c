#include "cli/sql/answer.h"

#include <stdlib.h>

#include "base/grid.h"
#include "base/output.h"
#include "cli/reading.h"
#include "export/csv_writer.h"

/* A table is as wide as its cells, so a long one comes in pages, each with the headings. */
#define PAGE_BYTES (4 << 20)

struct answer {
    sqlite3_stmt *statement;
    int column_count;
    struct output output;
    int status; /* of the last step */
};

static bool next_row(struct answer *answer)
{
    output_drain(&answer->output);
    if (answer->status == SQLITE_ROW && !answer->output.write_errno)
        answer->status = sqlite3_step(answer->statement);
    return answer->status == SQLITE_ROW && !answer->output.write_errno;
}

static const char *name_of(const struct answer *answer, int column)
{
    return sqlite3_column_name(answer->statement, column) ?: "";
}

/* Empty for null. */
static struct text text_in(const struct answer *answer, int column)
{
    const char *bytes = (const char *)sqlite3_column_text(answer->statement, column);
    return (struct text){bytes ?: "", (size_t)sqlite3_column_bytes(answer->statement, column)};
}

static bool is_number(int type)
{
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void add_headings(const struct answer *answer, struct grid *grid)
{
    for (int i = 0; i < answer->column_count; i++)
        grid_add_text(grid, text_of(name_of(answer, i)));
}

static void print_table(struct answer *answer)
{
    char *alignments = xcalloc((size_t)answer->column_count + 1, 1);
    struct grid grid = {memset(alignments, 'l', (size_t)answer->column_count)};
    add_headings(answer, &grid);
    while (next_row(answer)) {
        if (grid.cells.size > PAGE_BYTES) {
            grid_finish(&grid, &answer->output.pending);
            buffer_add_string(&answer->output.pending, "\n");
            add_headings(answer, &grid);
        }
        for (int i = 0; i < answer->column_count; i++) {
            int type = sqlite3_column_type(answer->statement, i);
            if (type != SQLITE_NULL)
                alignments[i] = is_number(type) ? 'r' : 'l';
            grid_add_text(&grid, type == SQLITE_NULL ? text_of("-") : text_in(answer, i));
        }
    }
    grid_finish(&grid, &answer->output.pending);
    free(alignments);
}

static void print_csv(struct answer *answer)
{
    struct csv_writer csv = {&answer->output.pending};
    for (int i = 0; i < answer->column_count; i++)
        csv_put_string(&csv, name_of(answer, i));
    csv_end_row(&csv);
    while (next_row(answer)) {
        for (int i = 0; i < answer->column_count; i++)
            csv_put_text(&csv, text_in(answer, i));
        csv_end_row(&csv);
    }
}

static void put_value(const struct answer *answer, int column, const char *key, struct json *json)
{
    int type = sqlite3_column_type(answer->statement, column);
    if (type == SQLITE_INTEGER)
        json_integer(json, key, sqlite3_column_int64(answer->statement, column));
    else if (type == SQLITE_FLOAT)
        json_real(json, key, sqlite3_column_double(answer->statement, column));
    else if (type == SQLITE_NULL)
        json_null(json, key);
    else
        json_text(json, key, text_in(answer, column));
}

/* A join may give two columns of one name, which an object cannot hold. */
static char *new_key(const char *name, struct table *taken)
{
    char *key = xstrdup(name);
    for (int number = 2; table_find(taken, text_of(key)) != TABLE_MISSING; number++) {
        free(key);
        key = xasprintf("%s:%d", name, number);
    }
    table_add(taken, text_of(key));
    return key;
}

static void print_json(struct answer *answer, const struct source *about)
{
    struct json json = reading_begin_json(&answer->output.pending);
    char **keys = xcalloc((size_t)answer->column_count, sizeof *keys);
    struct table taken = {0};
    json_begin_array(&json, "columns");
    for (int i = 0; i < answer->column_count; i++) {
        keys[i] = new_key(name_of(answer, i), &taken);
        json_text(&json, NULL, text_of(keys[i]));
    }
    json_end_array(&json);
    json_begin_array(&json, "rows");
    while (next_row(answer)) {
        json_begin_object(&json, NULL);
        for (int i = 0; i < answer->column_count; i++)
            put_value(answer, i, keys[i], &json);
        json_end_object(&json);
    }
    json_end_array(&json);
    reading_end_json(about, &json);
    for (int i = 0; i < answer->column_count; i++)
        free(keys[i]);
    free(keys);
    table_free(&taken);
}

int answer_print(sqlite3_stmt *statement, enum answer_form form, const struct source *about,
                 struct error *err)
{
    struct answer answer = {statement, sqlite3_column_count(statement), .status = SQLITE_ROW};
    int result = output_open(&answer.output, "-", err);
    if (result == 0 && form == ANSWER_JSON)
        print_json(&answer, about);
    else if (result == 0)
        (form == ANSWER_CSV ? print_csv : print_table)(&answer);
    if (answer.status != SQLITE_ROW && answer.status != SQLITE_DONE)
        result =
            error_set(err, "the query failed: %s", sqlite3_errmsg(sqlite3_db_handle(statement)));
    if (result == 0)
        result = output_commit(&answer.output, err);
    output_close(&answer.output);
    if (result == 0 && form != ANSWER_JSON)
        reading_warn_of_notes(about);
    return result;
}
