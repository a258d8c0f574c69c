#include "cli/compat/msprof/collection.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/output.h"
#include "trace/block.h"
#include "trace/node_directory.h"
#include "trace/run.h"

#define COLLECTION_FILE "host/steptrace.txt"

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

/* `key` has the line end before it. */
static void copy_value(const char *lines, const char *key, char *value, size_t capacity)
{
    const char *at = strstr(lines, key);
    at = at ? at + strlen(key) : "";
    text_copy(value, capacity, (struct text){at, strcspn(at, "\n")});
}

static int64_t number_of(const char *lines, const char *key)
{
    char value[24], *end;
    copy_value(lines, key, value, sizeof value);
    int64_t number = strtoll(value, &end, 10);
    return end == value || *end || !time_is_plausible(number) ? -1 : number;
}

bool collection_read(const char *directory, struct collection *collection)
{
    char *path = xasprintf("%s/" COLLECTION_FILE, directory), lines[4096];
    bool exists = files_read_string(path, lines, sizeof lines) > 0;
    free(path);
    int64_t omissions = number_of(lines, "\nomissions ");
    *collection = (struct collection){.rank = number_of(lines, "\nrank "),
                                      .from_ns = number_of(lines, "\nfrom_ns "),
                                      .to_ns = number_of(lines, "\nto_ns "),
                                      .follows_detail = number_of(lines, "\nfollows_detail ") > 0,
                                      .options.omissions = (uint32_t)MAX(omissions, 0)};
    struct msprof_options *options = &collection->options;
    copy_value(lines, "\norigin ", collection->origin, sizeof collection->origin);
    copy_value(lines, "\nincluded ", options->included_domains, sizeof options->included_domains);
    copy_value(lines, "\nexcluded ", options->excluded_domains, sizeof options->excluded_domains);
    copy_value(lines, "\ndevices ", options->devices, sizeof options->devices);
    return exists;
}

int collection_write(const char *directory, const struct collection *collection, struct error *err)
{
    const struct msprof_options *options = &collection->options;
    char *run = xasprintf("%s/" RAW_RUN_FOLDER, directory);
    char *path = xasprintf("%s/" COLLECTION_FILE, directory);
    int result = files_make_directory(run, err);
    if (result == 0) {
        struct output output;
        result = output_open(&output, path, err);
        buffer_printf(&output.pending,
                      "The part of the steptrace run in data/ that this directory stands for.\n"
                      "origin %s\nrank %" PRId64 "\nfrom_ns %" PRId64 "\nto_ns %" PRId64
                      "\nfollows_detail %d\nomissions %u\nincluded %s\nexcluded %s\ndevices %s\n",
                      collection->origin, collection->rank, collection->from_ns, collection->to_ns,
                      collection->follows_detail, options->omissions, options->included_domains,
                      options->excluded_domains, options->devices);
        result = result < 0 ? -1 : output_commit(&output, err);
        output_close(&output);
    }
    free(run);
    free(path);
    return result;
}

static int copy_file(const char *from, const char *to, struct error *err)
{
    int fd = open(from, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_from_errno(err, "cannot read %s", from);
    enum { PIECE_SIZE = 1 << 18 };
    struct output output;
    int result = output_open(&output, to, err);
    for (off_t offset = 0, got = 1; result == 0 && got > 0; offset += got) {
        got = files_read_at(fd, buffer_room(&output.pending, PIECE_SIZE), PIECE_SIZE, offset);
        result = got < 0 ? error_from_errno(err, "cannot read %s", from) : 0;
        output.pending.size += (size_t)MAX(got, 0);
        output_drain(&output);
    }
    result = result < 0 ? -1 : output_commit(&output, err);
    output_close(&output);
    close(fd);
    return result;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Ageing may remove a file meanwhile, which is no failure. */
static int share_files(const char *from, const char *to, bool with_nodes, struct error *err)
{
    struct dirent **entries;
    int count = scandir(from, &entries, is_visible, NULL), result = 0;
    if (count < 0)
        return error_from_errno(err, "cannot read %s", from);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *old_path = xasprintf("%s/%s", from, name), *new_path = xasprintf("%s/%s", to, name);
        if (result == 0 && with_nodes && is_directory(old_path))
            result = share_files(old_path, new_path, false, err);
        else if (result == 0 && (trace_is_file_name(name) || strcmp(name, USAGE_FILE) == 0) &&
                 (result = files_make_directory(to, err)) == 0 && link(old_path, new_path) < 0)
            result = copy_file(old_path, new_path, err);
        free(old_path);
        free(new_path);
        free(entries[i]);
    }
    free(entries);
    return result;
}

int collection_add_directory(struct path_list *made, const char *parent, struct label name,
                             const char *run, const struct collection *collection,
                             struct error *err)
{
    char *hidden = xasprintf("%s/.%s.part", parent, name.text);
    char *raw = xasprintf("%s/" RAW_RUN_FOLDER, hidden);
    char *path = xasprintf("%s/%s", parent, name.text);
    int result = collection_write(hidden, collection, err);
    if (result == 0)
        result = share_files(run, raw, true, err);
    if (result == 0 && rename(hidden, path) < 0)
        result = error_from_errno(err, "cannot write %s", path);
    if (result == 0)
        path_list_add(made, xstrdup(path));
    else
        files_remove_tree(hidden);
    free(hidden);
    free(raw);
    free(path);
    return result;
}

static bool is_prof_directory(const char *path)
{
    char *output = xasprintf("%s/" PROF_OUTPUT, path), *raw = xasprintf("%s/" RAW_RUN_FOLDER, path);
    bool is_one = is_directory(output) || is_directory(raw);
    free(output);
    free(raw);
    return is_one;
}

int collection_find_directories(struct path_list *found, const char *path, struct error *err)
{
    if (is_prof_directory(path)) {
        path_list_add(found, xstrdup(path));
        return 0;
    }
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, versionsort);
    if (count < 0)
        return error_from_errno(err, "cannot read %s", path);
    for (int i = 0; i < count; i++) {
        char *inner = xasprintf("%s/%s", path, entries[i]->d_name);
        if (is_prof_directory(inner))
            path_list_add(found, inner);
        else
            free(inner);
        free(entries[i]);
    }
    free(entries);
    return found->count ? 0 : error_set(err, "%s is no PROF directory, and holds none", path);
}

char *collection_find_run(const char *path)
{
    struct path_list found = {0};
    struct collection first, other;
    struct error ignored;
    bool is_shared = collection_find_directories(&found, path, &ignored) == 0 && found.count &&
                     collection_read(found.paths[0], &first);
    for (size_t i = 1; i < found.count && is_shared; i++)
        is_shared = collection_read(found.paths[i], &other) && !strcmp(first.origin, other.origin);
    char *run = is_shared ? xasprintf("%s/" RAW_RUN_FOLDER, found.paths[0]) : NULL;
    path_list_free(&found);
    if (run && !run_is_at(run)) {
        free(run);
        return NULL;
    }
    return run;
}
