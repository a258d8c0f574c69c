#include "import/sqlite_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/buffer.h"

#define MAX_CELL_BYTES (16 << 20)
#define OPERATIONS_IN_A_TICK 10000
#define BYTES_FOR_A_TICK 200

/* Of the one database that is being read. */
static int64_t ticks_left;

static int count_tick(void *unused)
{
    (void)unused;
    return --ticks_left < 0;
}

/* A view, or a trigger, may run for ever. */
static int allow_plain_reads(void *unused, int action, const char *first, const char *second,
                             const char *schema, const char *view)
{
    (void)unused, (void)first, (void)second, (void)schema;
    return view || action == SQLITE_RECURSIVE ? SQLITE_DENY : SQLITE_OK;
}

sqlite3 *sqlite_file_open(const char *path, struct error *err)
{
    struct buffer uri = {0};
    buffer_add_string(&uri, "file:");
    for (const char *c = path; *c; c++)
        buffer_printf(&uri, isalnum((uint8_t)*c) ? "%c" : "%%%02x", (uint8_t)*c);
    /* Otherwise a reader makes a log's index, and fails in a directory that it cannot write to. */
    char *log = xasprintf("%s-wal", path);
    struct stat status;
    if (stat(log, &status) < 0 || !status.st_size)
        buffer_add_string(&uri, "?immutable=1");
    sqlite3_int64 size = stat(log, &status) == 0 ? status.st_size : 0;
    ticks_left = 100 + (size + (stat(path, &status) == 0 ? status.st_size : 0)) / BYTES_FOR_A_TICK;
    free(log);
    sqlite3 *database = NULL;
    int result = sqlite3_open_v2(buffer_string(&uri), &database,
                                 SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    buffer_free(&uri);
    if (result == SQLITE_OK) {
        sqlite3_limit(database, SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES);
        sqlite3_progress_handler(database, OPERATIONS_IN_A_TICK, count_tick, NULL);
        sqlite3_set_authorizer(database, allow_plain_reads, NULL);
        result = sqlite3_exec(database, "SELECT 1 FROM sqlite_master LIMIT 1", NULL, NULL, NULL);
    }
    if (result == SQLITE_OK)
        return database;
    error_set(err, "cannot read %s: %s", path, sqlite3_errmsg(database));
    sqlite3_close(database);
    return NULL;
}

bool sqlite_file_has_table(sqlite3 *database, const char *name)
{
    sqlite3_stmt *query = NULL;
    sqlite3_prepare_v2(database, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?",
                       -1, &query, NULL);
    bool has = query && sqlite3_bind_text(query, 1, name, -1, SQLITE_STATIC) == SQLITE_OK &&
               sqlite3_step(query) == SQLITE_ROW;
    sqlite3_finalize(query);
    return has;
}
