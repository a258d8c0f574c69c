#include "cli/compat/msprof/collection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/map.h"
#include "base/output.h"
#include "trace/block.h"
#include "trace/node_directory.h"
#include "trace/run.h"

#define COLLECTION_FILE "host/steptrace.txt"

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

/* Ageing may remove a file meanwhile, which is no failure. */
static int share_files(const char *from, const char *to, bool with_nodes, struct error *err)
{
    struct path_list inside = {0};
    int result = listing_read(&inside, from, err);
    for (size_t i = 0; i < inside.count && result == 0; i++) {
        const char *old_path = inside.paths[i], *name = strrchr(old_path, '/') + 1;
        char *new_path = xasprintf("%s/%s", to, name);
        if (with_nodes && path_is_directory(old_path))
            result = share_files(old_path, new_path, false, err);
        else if ((trace_is_file_name(name) || strcmp(name, USAGE_FILE) == 0) &&
                 (result = files_make_directory(to, err)) == 0 && link(old_path, new_path) < 0)
            result = copy_file(old_path, new_path, err);
        free(new_path);
    }
    path_list_free(&inside);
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
    bool is_one = path_is_directory(output) || path_is_directory(raw);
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
    struct path_list inside = {0};
    if (listing_read(&inside, path, err) < 0)
        return -1;
    for (size_t i = 0; i < inside.count; i++)
        if (is_prof_directory(inside.paths[i]))
            path_list_add(found, xstrdup(inside.paths[i]));
    path_list_free(&inside);
    return found->count ? 0 : error_set(err, "%s is no PROF directory, and holds none", path);
}

/* What follows the count in its name, which begins with the time. */
static const char *time_in_name(const char *directory)
{
    const char *name = basename(directory);
    return name + strnlen(name, strlen(PROF_PREFIX "000001_"));
}

/* Nodes that were launched apart have other ranks, and are only whole together. */
static bool has_all_ranks(const struct path_list *found, const char *origin, bool *are_others)
{
    struct map ranks = {0};
    struct collection each;
    size_t own = 0;
    bool are_ours = true, is_unsplit = false;
    for (size_t i = 0; i < found->count && are_ours; i++) {
        are_ours = collection_read(found->paths[i], &each);
        bool is_own = strcmp(each.origin, origin) == 0;
        *are_others |= !is_own;
        is_unsplit |= is_own && each.rank == EVERY_RANK;
        if (each.rank == EVERY_RANK)
            continue;
        uint64_t *is_there = map_at(&ranks, (uint64_t)each.rank);
        own += is_own && !*is_there;
        *is_there |= is_own;
    }
    bool has_all = are_ours && (is_unsplit || own == ranks.count);
    map_free(&ranks);
    return has_all;
}

char *collection_find_run(const char *path, bool *are_others)
{
    struct path_list found = {0};
    struct error ignored;
    *are_others = false;
    if (collection_find_directories(&found, path, &ignored) < 0 || !found.count)
        return NULL;
    const char *newest = found.paths[0];
    for (size_t i = 1; i < found.count; i++)
        if (strcmp(time_in_name(found.paths[i]), time_in_name(newest)) > 0)
            newest = found.paths[i];
    struct collection collection;
    char *run = xasprintf("%s/" RAW_RUN_FOLDER, newest);
    if (!collection_read(newest, &collection) ||
        !has_all_ranks(&found, collection.origin, are_others) || !run_is_at(run)) {
        free(run);
        run = NULL;
    }
    path_list_free(&found);
    return run;
}
