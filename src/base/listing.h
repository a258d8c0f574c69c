/* What a directory holds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Zeroed is empty. */
struct path_list {
    char **paths;
    size_t count, capacity;
};

/* Takes the path over. */
void path_list_add(struct path_list *list, char *path);
void path_list_free(struct path_list *list);

/* Adds "directory/name" for each name that starts with no dot, with rank9 before rank10. */
int listing_read(struct path_list *list, const char *directory, struct error *err);
bool path_is_directory(const char *path);
