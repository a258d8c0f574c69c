/* One peer format. A new one is a file and a row in importers.c. */
#pragma once

#include "import/feed.h"
#include "model/notes.h"

#define IMPORT_HEAD_SIZE 65536

/* All the files of one import. */
struct intake;

/* One process's feed. Files of one process, such as a timeline and a dump, ask with one key. */
struct feed *intake_feed(struct intake *intake, struct text key);
/* For what is missing or uncertain, such as a file that was cut off. */
struct notes *intake_notes(struct intake *intake);

struct importer {
    const char *name; /* for messages, as in "PyTorch profiler JSON" */
    /* `head` is the file's first IMPORT_HEAD_SIZE bytes, after gzip. */
    bool (*knows_file)(const char *path, struct text head);
    /* May be NULL. A directory that an importer knows is not searched further. */
    bool (*knows_directory)(const char *path);
    /* Gets what either knew. The message names the file, the line or offset, and the cause. */
    int (*read)(struct intake *intake, const char *path, struct error *err);
    /* In place of `read`, for files that make sense only together. It fails if none can be read. */
    int (*read_together)(struct intake *intake, const char *const *paths, size_t count,
                         struct error *err);
    /* May be NULL. For a file that nobody knows: see csv_head_lacks(). */
    const char *(*lacks_column)(struct text head);
};

/* Asked in order; ends with NULL. */
extern const struct importer *const importers[];
/* NULL if none knows it. */
const struct importer *importer_of_directory(const char *path);
