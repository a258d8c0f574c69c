/* Finds what can be imported at a path, by content. */
#pragma once

#include "import/importer.h"

struct found_files {
    struct found_file {
        char *path;
        const struct importer *importer;
    } * items;
    size_t count, capacity;
    int64_t bytes;
};

/* In the order of their names. What cannot be looked at below `path` becomes a note. */
int found_files_search(struct found_files *found, const char *path, struct notes *notes,
                       struct error *err);
void found_files_free(struct found_files *found);
