#include "export/database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/files.h"

struct database_table {
    struct database *database;
    sqlite3_stmt *insert;
    int filled;
    struct database_table *next;
};

struct database {
    sqlite3 *connection;
    char *path, *temporary_path; /* the second is NULL once it has been renamed */
    struct database_table *tables;
    struct buffer scratch;
    struct error failure; /* the first */
};

static void check(struct database *database, int status)
{
    if (status != SQLITE_OK && status != SQLITE_DONE && !*database->failure.message)
        error_set(&database->failure, "cannot write %s: %s", database->path,
                  database->connection ? sqlite3_errmsg(database->connection)
                                       : sqlite3_errstr(status));
}

static void execute(struct database *database, const char *sql)
{
    check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

struct database *database_open(const char *path, struct error *err)
{
    /* SQLite would take a name that starts with "file:" for an address. */
    char *temporary_path = xasprintf("%s%s.%d.part", *path == '/' ? "" : "./", path, getpid());
    int fd = files_create_at(AT_FDCWD, temporary_path, O_WRONLY | O_EXCL);
    if (fd < 0) {
        error_from_errno(err, "cannot write %s", path);
        free(temporary_path);
        return NULL;
    }
    close(fd);
    struct database *database = xcalloc(1, sizeof *database);
    database->path = xstrdup(path);
    database->temporary_path = temporary_path;
    /* Nobody else has the file, and some cluster file systems refuse locks. */
    check(database, sqlite3_open_v2(temporary_path, &database->connection,
                                    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none"));
    if (!*database->failure.message)
        execute(database, "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN");
    if (!*database->failure.message)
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
    execute(database, buffer_string(&sql));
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
    return *table->database->failure.message;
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

int database_commit(struct database *database, struct error *err)
{
    execute(database, "COMMIT");
    disconnect(database);
    if (*database->failure.message)
        return error_set(err, "%s", database->failure.message);
    if (rename(database->temporary_path, database->path) < 0)
        return error_from_errno(err, "cannot write %s", database->path);
    free(database->temporary_path);
    database->temporary_path = NULL;
    return 0;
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
    if (database->temporary_path)
        unlink(database->temporary_path);
    free(database->temporary_path);
    free(database->path);
    buffer_free(&database->scratch);
    free(database);
}
