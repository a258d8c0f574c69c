/* Which of sysTrace's files a file is, and whose. */
#pragma once

#include "import/systrace/entries.h"

struct systrace_file {
    char *path;
    enum systrace_kind kind;
    int64_t rank, pid; /* `pid` is -1 where the name has none */
    char host[72];     /* a name or an address; may be empty */
};

/* Zeroed is empty. */
struct systrace_files {
    struct systrace_file *items;
    size_t count, capacity;
};

/* By content, or by its name if it has no whole entry. */
enum systrace_kind systrace_kind_of(const char *path, struct text head);
/*
 * Adds the file, or all in a directory and below it, that are of this kind. SYSTRACE_NONE takes
 * every kind. What cannot be opened is passed over.
 */
void systrace_files_add(struct systrace_files *files, const char *path, enum systrace_kind kind);
void systrace_files_free(struct systrace_files *files);
