#include "import/finding.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/listing.h"
#include "base/map.h"
#include "import/input.h"
#include "import/near_miss.h"

#define MAX_DEPTH 5
/* A mistaken path, such as a home directory, should fail soon. */
#define MAX_STRANGERS 20000

struct search {
    struct found_files *found;
    struct notes *notes;
    struct map seen; /* links may lead to one file twice */
    size_t strangers;
    char head[IMPORT_HEAD_SIZE];
};

static void add(struct search *search, const char *path, const struct importer *importer)
{
    struct found_files *found = search->found;
    ARRAY_RESERVE(found->items, found->capacity, found->count + 1);
    found->items[found->count++] = (struct found_file){xstrdup(path), importer};
}

static int look_at_file(struct search *search, const char *path, int64_t size, bool is_named,
                        struct error *err)
{
    struct input *input = input_open(path, err);
    ssize_t got = input ? input_read(input, search->head, sizeof search->head, err) : -1;
    input_close(input);
    if (got < 0)
        return -1;
    for (const struct importer *const *importer = importers; *importer; importer++) {
        if ((*importer)->knows_file(path, (struct text){search->head, (size_t)got})) {
            add(search, path, *importer);
            search->found->bytes += size;
            return 0;
        }
    }
    search->strangers++;
    return near_miss_explain(path, (struct text){search->head, (size_t)got}, is_named, err);
}

/* Below a directory that is taken, files only add their sizes, for the progress bar. */
static int look_at(struct search *search, const char *path, int depth, bool is_taken,
                   struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_from_errno(err, "cannot open %s", path);
    uint64_t identity[] = {status.st_dev, status.st_ino};
    if ((*map_at(&search->seen, text_hash((struct text){(char *)identity, sizeof identity})))++)
        return 0;
    if (S_ISREG(status.st_mode) && is_taken)
        search->found->bytes += status.st_size;
    else if (S_ISREG(status.st_mode))
        return look_at_file(search, path, status.st_size, !depth, err);
    if (!S_ISDIR(status.st_mode) || depth == MAX_DEPTH)
        return 0;
    const struct importer *importer = is_taken ? NULL : importer_of_directory(path);
    if (importer)
        add(search, path, importer);
    struct path_list inside = {0};
    if (listing_read(&inside, path, err) < 0)
        return -1;
    for (size_t i = 0; i < inside.count && search->strangers < MAX_STRANGERS; i++)
        if (look_at(search, inside.paths[i], depth + 1, is_taken || importer, err) < 0)
            notes_add(search->notes, "Something may be missing: %s.", err->message);
    path_list_free(&inside);
    return 0;
}

int found_files_search(struct found_files *found, const char *path, struct notes *notes,
                       struct error *err)
{
    struct search *search = xcalloc(1, sizeof *search);
    search->found = found;
    search->notes = notes;
    int result = look_at(search, path, 0, false, err);
    if (search->strangers >= MAX_STRANGERS)
        result = error_set(err, "%s holds over %s files that are no traces: name a directory in it",
                           path, count_label(MAX_STRANGERS).text);
    map_free(&search->seen);
    free(search);
    return result;
}

void found_files_free(struct found_files *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->items[i].path);
    free(found->items);
}
