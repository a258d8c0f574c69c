#include "export/database.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/files.h"
#include "base/output.h"
#include "export/database_file.h"

#define COPY_SIZE (256 << 10)

struct database_table {
    struct database *database;
    sqlite3_stmt *insert;
    int filled;
    struct database_table *next;
};

struct database {
    sqlite3 *connection;
    struct output output;
    struct database_file file; /* the output's own, or a temporary one where that cannot seek */
    char *file_name;           /* for errors */
    struct database_table *tables;
    struct buffer scratch;
    struct error failure; /* the first */
};

bool database_has_failed(const struct database *database)
{
    return *database->failure.message;
}

static void check(struct database *database, int status)
{
    if (status != SQLITE_OK && status != SQLITE_DONE && !database_has_failed(database))
        error_set(&database->failure, "cannot write %s: %s", database->file_name,
                  database->file.failure ? strerror(database->file.failure)
                  : database->connection ? sqlite3_errmsg(database->connection)
                                         : sqlite3_errstr(status));
}

void database_execute(struct database *database, const char *sql)
{
    check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static int open_files(struct database *database, const char *path, struct error *err)
{
    if (path && output_open(&database->output, path, err) < 0)
        return -1;
    if (database->output.target) {
        database->file.fd = database->output.fd;
        database->file_name = xstrdup(path);
        return 0;
    }
    database->file_name = xasprintf("a temporary file in %s", files_temporary_directory());
    database->file.fd = files_open_temporary();
    return database->file.fd < 0 ? error_from_errno(err, "cannot write %s", database->file_name)
                                 : 0;
}

struct database *database_open(const char *path, struct error *err)
{
    struct database *database = xcalloc(1, sizeof *database);
    database->output.fd = database->file.fd = -1;
    if (open_files(database, path, &database->failure) == 0)
        check(database, database_file_connect(&database->file, &database->connection));
    if (!database_has_failed(database))
        database_execute(database, "BEGIN");
    if (!database_has_failed(database))
        return database;
    *err = database->failure;
    database_close(database);
    return NULL;
}

static sqlite3_stmt *prepare(struct database *database, struct buffer *sql)
{
    sqlite3_stmt *statement = NULL;
    check(database,
          sqlite3_prepare_v2(database->connection, buffer_string(sql), -1, &statement, NULL));
    sql->size = 0;
    return statement;
}

struct database_table *database_add_table(struct database *database, const char *name,
                                          const char *columns)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "CREATE TABLE \"%s\" (%s)", name, columns);
    database_execute(database, buffer_string(&sql));
    sql.size = 0;
    buffer_printf(&sql, "SELECT * FROM \"%s\"", name);
    sqlite3_stmt *select = prepare(database, &sql);
    buffer_printf(&sql, "INSERT INTO \"%s\" VALUES (?", name);
    for (int column = 1; column < sqlite3_column_count(select); column++)
        buffer_add_string(&sql, ",?");
    buffer_add_string(&sql, ")");
    sqlite3_finalize(select);
    struct database_table *table = xcalloc(1, sizeof *table);
    *table = (struct database_table){database, prepare(database, &sql), 0, database->tables};
    buffer_free(&sql);
    return database->tables = table;
}

static bool has_failed(const struct database_table *table)
{
    return database_has_failed(table->database);
}

void database_put_text(struct database_table *table, struct text text)
{
    struct buffer *scratch = &table->database->scratch;
    scratch->size = 0;
    escape_utf8(scratch, text);
    const char *string = buffer_string(scratch);
    if (!has_failed(table))
        check(table->database,
              sqlite3_bind_text(table->insert, ++table->filled, string, (int)scratch->size,
                                SQLITE_TRANSIENT)); /* NOLINT(performance-no-int-to-ptr) */
}

void database_put_integer(struct database_table *table, int64_t value)
{
    if (!has_failed(table))
        check(table->database, sqlite3_bind_int64(table->insert, ++table->filled, value));
}

void database_put_real(struct database_table *table, double value)
{
    if (!has_failed(table))
        check(table->database, sqlite3_bind_double(table->insert, ++table->filled, value));
}

void database_put_null(struct database_table *table)
{
    table->filled++;
}

void database_end_row(struct database_table *table)
{
    table->filled = 0;
    if (has_failed(table))
        return;
    check(table->database, sqlite3_step(table->insert));
    sqlite3_reset(table->insert);
    sqlite3_clear_bindings(table->insert);
}

static void disconnect(struct database *database)
{
    for (struct database_table *table = database->tables; table; table = table->next) {
        sqlite3_finalize(table->insert);
        table->insert = NULL;
    }
    sqlite3_close(database->connection);
    database->connection = NULL;
}

sqlite3 *database_finish(struct database *database, struct error *err)
{
    database_execute(database, "COMMIT");
    if (!database_has_failed(database))
        return database->connection;
    *err = database->failure;
    return NULL;
}

static int copy_to_output(struct database *database, struct error *err)
{
    struct output *output = &database->output;
    ssize_t size = 1;
    for (off_t at = 0; size && !output->write_errno; at += size) {
        size = files_read_at(database->file.fd, buffer_room(&output->pending, COPY_SIZE), COPY_SIZE,
                             at);
        if (size < 0)
            return error_from_errno(err, "cannot read %s", database->file_name);
        output->pending.size += (size_t)size;
        output_drain(output);
    }
    return 0;
}

int database_commit(struct database *database, struct error *err)
{
    if (!database_finish(database, err))
        return -1;
    disconnect(database);
    if (!database->output.target && copy_to_output(database, err) < 0)
        return -1;
    return output_commit(&database->output, err);
}

void database_close(struct database *database)
{
    if (!database)
        return;
    disconnect(database);
    while (database->tables) {
        struct database_table *next = database->tables->next;
        free(database->tables);
        database->tables = next;
    }
    if (!database->output.target && database->file.fd >= 0)
        close(database->file.fd);
    output_close(&database->output);
    free(database->file_name);
    buffer_free(&database->scratch);
    free(database);
}
