#include "import/ascend/layout.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"

#define MSPROF_OUTPUT "mindstudio_profiler_output"
#define TORCH_OUTPUT "ASCEND_PROFILER_OUTPUT"
#define STAMP_DIGITS 14

/* msprof's names go on with _slice_K, if it is one, and with the time of the export. */
static const struct name {
    const char *stem, *ending;
    enum part part;
    enum maker maker;
} names[] = {
    {"msprof", ".json", PART_TIMELINE, MAKER_MSPROF},
    {"op_summary", ".csv", PART_OPERATORS, MAKER_MSPROF},
    {"task_time", ".csv", PART_TASKS, MAKER_MSPROF},
    {"step_trace", ".csv", PART_STEPS, MAKER_MSPROF},
    {"msprof_tx", ".csv", PART_RANGES, MAKER_MSPROF},
    {"operator_memory", ".csv", PART_BLOCKS, MAKER_MSPROF},
    {"memory_record", ".csv", PART_POOLS, MAKER_MSPROF},
    {"msprof", ".db", PART_DATABASE, MAKER_MSPROF},
    {"trace_view", ".json", PART_TIMELINE, MAKER_TORCH_NPU},
    {"kernel_details", ".csv", PART_OPERATORS, MAKER_TORCH_NPU},
    {"operator_memory", ".csv", PART_BLOCKS, MAKER_TORCH_NPU},
    {"memory_record", ".csv", PART_POOLS, MAKER_TORCH_NPU},
    {"ascend_pytorch_profiler", ".db", PART_DATABASE, MAKER_TORCH_NPU},
    {"ascend_mindspore_profiler", ".db", PART_DATABASE, MAKER_TORCH_NPU},
};

static bool skip(const char **at, const char *prefix)
{
    size_t size = strlen(prefix);
    if (strncmp(*at, prefix, size) != 0)
        return false;
    *at += size;
    return true;
}

static size_t take_number(const char **at, long long *number)
{
    size_t digits = strspn(*at, "0123456789");
    *number = digits ? strtoll(*at, NULL, 10) : 0;
    *at += digits;
    return digits;
}

static bool is_named(const char *at, const struct name *name, struct part_file *file)
{
    long long rank;
    *file = (struct part_file){.slice = -1};
    if (!skip(&at, name->stem))
        return false;
    if (name->maker == MAKER_MSPROF) {
        if (skip(&at, "_slice_") && !take_number(&at, &file->slice))
            return false;
        if (!skip(&at, "_") || take_number(&at, &file->stamp) < STAMP_DIGITS)
            return false;
    } else if (name->part == PART_DATABASE && skip(&at, "_")) {
        take_number(&at, &rank);
    }
    return skip(&at, name->ending) && (!*at || strcmp(at, ".gz") == 0);
}

static const struct name *name_of(const char *file_name, struct part_file *file)
{
    for (const struct name *name = names; name < names + COUNT_OF(names); name++)
        if (is_named(file_name, name, file))
            return name;
    return NULL;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

enum part layout_part_by_name(const char *path, enum maker *maker)
{
    const struct name *name = name_of(last_name(path), &(struct part_file){0});
    *maker = name ? name->maker : MAKER_NONE;
    return name ? name->part : PART_COUNT;
}

static void add_file(struct layout *layout, enum part part, struct part_file file)
{
    struct part_files *files = &layout->parts[part];
    ARRAY_RESERVE(files->items, files->capacity, files->count + 1);
    files->items[files->count++] = file;
}

/* Gives the number of text files. */
static size_t scan(struct layout *layout, const char *path, enum maker *maker)
{
    size_t count = 0;
    DIR *directory = opendir(path);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        struct part_file file;
        const struct name *name = name_of(entry->d_name, &file);
        if (!name)
            continue;
        file.path = xasprintf("%s/%s", path, entry->d_name);
        add_file(layout, name->part, file);
        count += name->part != PART_DATABASE;
        *maker = MAX(*maker, name->maker);
    }
    if (directory)
        closedir(directory);
    return count;
}

static int by_slice_then_newest(const void *left, const void *right)
{
    const struct part_file *a = left, *b = right;
    if (MAX(a->slice, 0) != MAX(b->slice, 0))
        return a->slice < b->slice ? -1 : 1;
    if (a->stamp != b->stamp)
        return a->stamp > b->stamp ? -1 : 1;
    return strcmp(a->path, b->path);
}

/* Each slice has the time at which it was written, so those of one export differ a little. */
static void keep_newest(struct layout *layout, struct part_files *files)
{
    if (files->count < 2)
        return;
    qsort(files->items, files->count, sizeof *files->items, by_slice_then_newest);
    const struct part_file first = files->items[0], second = files->items[1];
    bool is_repeated = second.slice <= 0 && second.stamp < first.stamp;
    size_t kept = 1;
    for (size_t i = 1; i < files->count; i++) {
        struct part_file file = files->items[i];
        bool is_older = is_repeated && file.stamp - second.stamp < first.stamp - file.stamp;
        if (first.slice >= 0 && file.slice > files->items[kept - 1].slice && !is_older) {
            files->items[kept++] = file;
        } else {
            layout->has_older_exports |= file.stamp != first.stamp;
            free(file.path);
        }
    }
    files->count = kept;
}

static bool has_directory(const char *path, const char *name)
{
    struct stat status;
    char *inner = xasprintf("%s/%s", path, name);
    bool has = stat(inner, &status) == 0 && S_ISDIR(status.st_mode);
    free(inner);
    return has;
}

/* The directory above `directory`, if that is one of the profilers' output directories. */
static char *root_above(const char *directory)
{
    char *real = realpath(directory, NULL), *root = NULL;
    if (real && (!strcmp(last_name(real), MSPROF_OUTPUT) || !strcmp(last_name(real), TORCH_OUTPUT)))
        root = xstrdup(dirname(real));
    free(real);
    return root;
}

static enum maker maker_of_root(const char *path)
{
    if (has_directory(path, TORCH_OUTPUT) || has_directory(path, "FRAMEWORK"))
        return MAKER_TORCH_NPU;
    bool is_raw = has_directory(path, "host/data") && strstr(path, "PROF_");
    return is_raw || has_directory(path, MSPROF_OUTPUT) ? MAKER_MSPROF : MAKER_NONE;
}

void layout_of_directory(struct layout *layout, const char *path)
{
    enum maker named = MAKER_NONE;
    layout->maker = maker_of_root(path);
    if (layout->maker) {
        char *output =
            xasprintf("%s/%s", path, layout->maker == MAKER_MSPROF ? MSPROF_OUTPUT : TORCH_OUTPUT);
        scan(layout, output, &named);
        free(output);
        scan(layout, path, &named);
        layout->root = realpath(path, NULL);
    } else {
        size_t text_files = scan(layout, path, &named);
        layout->root = root_above(path);
        /* Elsewhere a single file is left to be found by content, with whatever lies beside it. */
        layout->maker = layout->root || text_files > 1 ? named : MAKER_NONE;
        layout->root = layout->root ?: realpath(path, NULL);
    }
    for (int part = 0; part < PART_COUNT; part++)
        keep_newest(layout, &layout->parts[part]);
}

void layout_of_file(struct layout *layout, const char *path, enum part part)
{
    char *copy = xstrdup(path);
    layout->root = root_above(dirname(copy));
    free(copy);
    add_file(layout, part, (struct part_file){xstrdup(path), -1});
}

void layout_free(struct layout *layout)
{
    for (struct part_files *files = layout->parts; files < layout->parts + PART_COUNT; files++) {
        for (size_t i = 0; i < files->count; i++)
            free(files->items[i].path);
        free(files->items);
    }
    free(layout->root);
}
