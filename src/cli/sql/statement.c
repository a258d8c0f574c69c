#include "cli/sql/statement.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/buffer.h"
#include "export/sqlite/schema.h"

#define LIST_TABLES "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY rowid"
#define ONLY_READS "a query may only read, as SELECT does"

/* A pragma may act while it is prepared. */
static int refuse_settings(void *unused, int action, const char *first, const char *second,
                           const char *schema, const char *view)
{
    (void)unused, (void)schema, (void)view;
    if (action == SQLITE_PRAGMA)
        return !second || strcasecmp(first, "table_info") == 0 ? SQLITE_OK : SQLITE_DENY;
    return action == SQLITE_ATTACH ? SQLITE_DENY : SQLITE_OK;
}

static bool is_in_name(char c)
{
    return isalnum((uint8_t)c) || c == '_';
}

static bool mentions(const char *query, const char *name)
{
    for (const char *at = query; *name && (at = strcasestr(at, name)); at++)
        if ((at == query || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
            return true;
    return false;
}

static void add_columns(sqlite3 *connection, const char *table, struct buffer *out)
{
    char *sql = must_exist(sqlite3_mprintf("SELECT * FROM \"%w\"", table));
    sqlite3_stmt *all = NULL;
    sqlite3_prepare_v2(connection, sql, -1, &all, NULL);
    buffer_printf(out, "; %s has", table);
    for (int i = 0; i < sqlite3_column_count(all); i++)
        buffer_printf(out, "%s %s", i ? "," : "", sqlite3_column_name(all, i));
    sqlite3_finalize(all);
    sqlite3_free(sql);
}

/* The columns of the tables that `query` names. Failing that, or for NULL, all the tables. */
static void add_what_exists(sqlite3 *connection, const char *query, struct buffer *out)
{
    struct buffer names = {0};
    size_t before = out->size;
    sqlite3_stmt *tables = NULL;
    sqlite3_prepare_v2(connection, LIST_TABLES, -1, &tables, NULL);
    while (tables && sqlite3_step(tables) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(tables, 0) ?: "";
        buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
        if (query && mentions(query, name))
            add_columns(connection, name, out);
    }
    if (out->size == before)
        buffer_printf(out, "; the tables are %s", buffer_string(&names));
    sqlite3_finalize(tables);
    buffer_free(&names);
}

static void explain_failure(sqlite3 *connection, const char *query, struct error *err)
{
    struct buffer message = {0};
    bool is_refused = sqlite3_errcode(connection) == SQLITE_AUTH;
    buffer_add_string(&message, is_refused ? ONLY_READS : sqlite3_errmsg(connection));
    if (text_starts_with(buffer_text(&message), "no such table") || *query == '.')
        add_what_exists(connection, NULL, &message);
    else if (strstr(buffer_string(&message), "column"))
        add_what_exists(connection, query, &message);
    error_set(err, "%s", buffer_string(&message));
    buffer_free(&message);
}

/* Comments and semicolons do not count. */
static bool holds_a_statement(sqlite3 *connection, const char *text)
{
    sqlite3_stmt *statement = NULL;
    bool holds =
        sqlite3_prepare_v2(connection, text, -1, &statement, NULL) != SQLITE_OK || statement;
    sqlite3_finalize(statement);
    return holds;
}

sqlite3_stmt *statement_prepare(sqlite3 *connection, const char *query, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    const char *rest;
    sqlite3_set_authorizer(connection, refuse_settings, NULL);
    if (sqlite3_prepare_v2(connection, query, -1, &statement, &rest) != SQLITE_OK)
        explain_failure(connection, query, err);
    else if (!statement)
        error_set(err, "the query is empty");
    else if (!sqlite3_stmt_readonly(statement) || !sqlite3_column_count(statement))
        error_set(err, ONLY_READS);
    else if (holds_a_statement(connection, rest))
        error_set(err, "one statement is expected, and a second follows it");
    else
        return statement;
    sqlite3_finalize(statement);
    return NULL;
}

static void create_table(sqlite3 *connection, enum sql_table table)
{
    char *sql =
        xasprintf("CREATE TABLE %s (%s)", sql_schema[table].name, sql_schema[table].columns);
    sqlite3_exec(connection, sql, NULL, NULL, NULL);
    free(sql);
}

/* An authorizer is not told of a table whose columns only USING names, so each is tried without. */
static bool needs_table(sqlite3 *connection, const char *query, enum sql_table table)
{
    char *drop = xasprintf("DROP TABLE %s", sql_schema[table].name);
    sqlite3_exec(connection, drop, NULL, NULL, NULL);
    free(drop);
    sqlite3_stmt *statement = NULL;
    bool needs = sqlite3_prepare_v2(connection, query, -1, &statement, NULL) != SQLITE_OK;
    sqlite3_finalize(statement);
    create_table(connection, table);
    return needs;
}

int statement_find_tables(const char *query, uint32_t *tables, struct error *err)
{
    sqlite3 *connection = NULL;
    sqlite3_open(":memory:", &connection);
    must_exist(connection);
    for (int table = 0; table < SQL_TABLE_COUNT; table++)
        create_table(connection, table);
    sqlite3_stmt *statement = statement_prepare(connection, query, err);
    int result = statement ? 0 : -1;
    sqlite3_finalize(statement);
    *tables = 0;
    for (int table = 0; result == 0 && table < SQL_TABLE_COUNT; table++)
        if (mentions(query, sql_schema[table].name) && needs_table(connection, query, table))
            *tables |= SQL_BIT(table);
    sqlite3_close(connection);
    return result;
}
