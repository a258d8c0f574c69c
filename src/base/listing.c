#include "base/listing.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/alloc.h"

void path_list_add(struct path_list *list, char *path)
{
    ARRAY_RESERVE(list->paths, list->capacity, list->count + 1);
    list->paths[list->count++] = path;
}

void path_list_free(struct path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (struct path_list){0};
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

int listing_read(struct path_list *list, const char *directory, struct error *err)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_visible, versionsort);
    if (count < 0)
        return error_from_errno(err, "cannot read %s", directory);
    for (int i = 0; i < count; i++) {
        path_list_add(list, xasprintf("%s/%s", directory, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return 0;
}

bool path_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
