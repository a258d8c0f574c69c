#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/reading.h"
#include "cli/sql/answer.h"
#include "cli/sql/statement.h"
#include "export/sqlite/schema.h"
#include "export/sqlite/sqlite.h"
#include "import/sqlite_file.h"

#define MAX_QUERY_BYTES (1 << 20)
#define APPLICATION_ID_OFFSET 68

struct question {
    const char *query;
    enum answer_form form;
};

static int read_query(struct buffer *query, struct error *err)
{
    enum { CHUNK = 4096 };
    for (ssize_t size; (size = read(STDIN_FILENO, buffer_room(query, CHUNK), CHUNK));) {
        if (size < 0)
            return error_from_errno(err, "cannot read the query from standard input");
        if ((query->size += (size_t)size) > MAX_QUERY_BYTES)
            return error_set(err, "the query is longer than %s", bytes_label(MAX_QUERY_BYTES).text);
    }
    return 0;
}

static int ask(sqlite3 *connection, struct question question, const struct source *about,
               struct error *err)
{
    sqlite3_stmt *statement = statement_prepare(connection, question.query, err);
    int result = statement ? answer_print(statement, question.form, about, err) : -1;
    sqlite3_finalize(statement);
    return result;
}

static int ask_run(struct reading *reading, struct question question, struct error *err)
{
    uint32_t tables;
    if (statement_find_tables(question.query, &tables, err) < 0 || reading_open(reading, err) < 0)
        return -1;
    struct database *database = database_open(NULL, err);
    int result = -1;
    if (database) {
        struct run_part run = {reading_name(reading), reading->source, &reading->selection,
                               reading->redacts};
        sqlite_fill(database, &run, tables);
        sqlite3 *connection = database_finish(database, err);
        result = connection ? ask(connection, question, reading->source, err) : -1;
    }
    database_close(database);
    source_close(reading->source);
    return result;
}

static bool is_our_database(const char *path)
{
    uint32_t id = 0;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    files_read_at(fd, &id, sizeof id, APPLICATION_ID_OFFSET);
    close(fd);
    return ntohl(id) == SCHEMA_APPLICATION_ID;
}

static void read_column(sqlite3 *connection, const char *sql, struct notes *lines)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(connection, sql, -1, &statement, NULL);
    while (statement && sqlite3_step(statement) == SQLITE_ROW)
        notes_add(lines, "%s", (const char *)sqlite3_column_text(statement, 0) ?: "");
    sqlite3_finalize(statement);
}

/* Empty if there is none. For the caller to free. */
static char *read_value(sqlite3 *connection, const char *sql)
{
    struct notes lines = {0};
    read_column(connection, sql, &lines);
    struct text value = notes_count(&lines) ? notes_line(&lines, 0) : text_of("");
    char *copy = xasprintf("%.*s", (int)value.size, value.data);
    notes_free(&lines);
    return copy;
}

static int ask_database(const char *path, bool redacts, struct question question, struct error *err)
{
    sqlite3 *connection = sqlite_file_open(path, err);
    if (!connection)
        return -1;
    char *formats = read_value(connection, "SELECT imported_from FROM run");
    char *redacted = read_value(connection, "SELECT redacted FROM run");
    struct source about = {.imported_from = formats};
    read_column(connection, "SELECT note FROM notes", &about.notes);
    /* The user's own query may take as long as it needs. */
    sqlite3_progress_handler(connection, 0, NULL, NULL);
    int result =
        redacts && strcmp(redacted, "1") != 0
            ? error_set(err, "%s cannot be redacted now: export the run with --redact", path)
            : ask(connection, question, &about, err);
    notes_free(&about.notes);
    free(formats);
    free(redacted);
    sqlite3_close(connection);
    return result;
}

static bool chooses_a_part(const struct reading *reading)
{
    return reading->selection.ranks.count || reading->selection.steps.count || reading->attempt ||
           reading->from_ns >= 0 || reading->to_ns >= 0;
}

static int sql(const struct command *command, char **words)
{
    const char *as_json = NULL, *as_csv = NULL;
    const struct option options[] = {
        {"json", 0, NULL, "print one JSON object, with an object for each row", &as_json},
        {"csv", 0, NULL, "print CSV, with the columns' names first", &as_csv},
        {0},
    };
    struct reading reading;
    reading_parse_first(&reading, command, words, options);
    if (!words[1])
        command_misused(command, "no query given: put one after the run, or - for standard input");
    if (words[2])
        command_misused(command, "one query is expected, in quotes, and '%s' follows it", words[2]);
    if (as_json && as_csv)
        command_misused(command, "--json cannot go with --csv");
    char *path = files_expand_home(reading.path);
    bool is_exported = is_our_database(path), is_piped = strcmp(words[1], "-") == 0;
    if (is_exported && chooses_a_part(&reading))
        command_misused(command, "--rank, --steps, --from, --to and --attempt are for a run: on an "
                                 "exported database, use WHERE");

    struct error err;
    struct buffer piped = {0};
    int result = is_piped ? read_query(&piped, &err) : 0;
    struct question question = {is_piped ? buffer_string(&piped) : words[1], as_json ? ANSWER_JSON
                                                                             : as_csv
                                                                                 ? ANSWER_CSV
                                                                                 : ANSWER_TABLE};
    if (result == 0)
        result = is_exported ? ask_database(path, reading.redacts, question, &err)
                             : ask_run(&reading, question, &err);
    buffer_free(&piped);
    free(path);
    return result < 0 ? command_fail(&err) : EXIT_DONE;
}

const struct command sql_command = {
    "sql",
    "RUN QUERY [OPTION...]",
    "Ask a run, or a database exported from one, in SQL",
    "steptrace sql out 'SELECT rank, avg(duration_ns) FROM steps GROUP BY 1'\n"
    "steptrace sql out 'SELECT * FROM memory_pools' --csv",
    sql,
    .details = "QUERY is one statement in SQLite's dialect, or - to read it from standard input. A "
               "wrong name in it gets the list of tables or columns.",
};
