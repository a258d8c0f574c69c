#include "collector/own_files.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "trace/age.h"
#include "trace/node_directory.h"

static void add_matches(struct segment_list *files, size_t *capacity, const char *directory,
                        const char *stem)
{
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_starts_with(text_of(entry->d_name), stem) || !trace_is_file_name(entry->d_name))
            continue;
        ARRAY_RESERVE(files->paths, *capacity, files->count + 1);
        files->paths[files->count++] = xasprintf("%s/%s", directory, entry->d_name);
    }
    if (listing)
        closedir(listing);
}

static int by_path(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

struct segment_list own_files_find(const char *run_directory, const struct process *process)
{
    struct segment_list files = {0};
    size_t capacity = 0;
    char *directory = node_directory_path(run_directory, process->host);
    char *stem =
        xasprintf("%" PRId64 "-%" PRIx64 ".", process->id.pid, (uint64_t)process->begin_ns);
    add_matches(&files, &capacity, directory, stem);
    if (files.count)
        qsort(files.paths, files.count, sizeof *files.paths, by_path);
    free(directory);
    free(stem);
    return files;
}

uint32_t own_files_next_segment(struct segment_list files)
{
    if (!files.count)
        return 0;
    const char *last = files.paths[files.count - 1];
    int64_t named = trace_segment_of(last), aged = age_of_file(last).last_segment;
    return (uint32_t)MAX(named, aged) + 1;
}

void own_files_free(struct segment_list files)
{
    for (size_t i = 0; i < files.count; i++)
        free(files.paths[i]);
    free(files.paths);
}
