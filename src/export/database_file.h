/* SQLite in a file that is already open, and that need not have a name. */
#pragma once

#include <sqlite3.h>

struct database_file {
    int fd;      /* for reading and writing; it stays the caller's */
    int failure; /* the errno of the first read or write that failed */
};

/*
 * As sqlite3_open(), with no journal and no lock: nobody else has the file, and some cluster file
 * systems refuse locks. `file` must outlive the connection.
 */
int database_file_connect(struct database_file *file, sqlite3 **connection);
