#include "import/near_miss.h"

#include <libgen.h>
#include <stdlib.h>

#include "import/importer.h"

static bool is_named_like_a_trace(const char *path)
{
    static const char *const endings[] = {".json", ".csv", ".db", ".pickle", ".pkl", ".timeline"};
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (strcasestr(slash ? slash : path, endings[i]))
            return true;
    return false;
}

static const char *packing_of(struct text head)
{
    static const struct {
        size_t offset;
        const char *magic, *name;
    } packings[] = {
        {0, "\x28\xb5\x2f\xfd", "zstd"},
        {0,
         "\xfd"
         "7zXZ",
         "xz"},
        {0, "BZh", "bzip2"},
        {0, "PK\x03\x04", "zip"},
        {257, "ustar", "tar"},
    };
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        size_t offset = MIN(packings[i].offset, head.size);
        if (text_starts_with((struct text){head.data + offset, head.size - offset},
                             packings[i].magic))
            return packings[i].name;
    }
    return NULL;
}

static bool lies_in_known_directory(const char *path)
{
    char *copy = xstrdup(path);
    bool is_known = importer_of_directory(dirname(copy));
    free(copy);
    return is_known;
}

static const char *missing_column(struct text head)
{
    const char *names = NULL;
    for (const struct importer *const *importer = importers; *importer && !names; importer++)
        names = (*importer)->lacks_column ? (*importer)->lacks_column(head) : NULL;
    return names;
}

int near_miss_explain(const char *path, struct text head, bool is_named, struct error *err)
{
    if (!is_named && !is_named_like_a_trace(path))
        return 0;
    if (!head.size)
        return error_set(err, "%s is empty", path);
    if (packing_of(head))
        return error_set(err, "%s is packed with %s: unpack it first", path, packing_of(head));
    if (is_named && lies_in_known_directory(path))
        return error_set(err, "%s cannot be imported alone: name the directory that holds it",
                         path);
    const char *names = missing_column(head);
    return names ? error_set(err, "%s has no column '%.*s'", path, (int)strcspn(names, "|"), names)
                 : 0;
}
