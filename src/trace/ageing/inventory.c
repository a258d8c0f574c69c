#include "trace/ageing/inventory.h"

#include <stdlib.h>
#include <unistd.h>

#include "trace/age.h"

#define ONE_DISK_BLOCK 4096

static int by_name(const void *left, const void *right)
{
    return strverscmp(((const struct node_file *)left)->name,
                      ((const struct node_file *)right)->name);
}

static enum shelf shelf_of(const struct stock *file, bool is_writing, bool is_last, bool is_crowded)
{
    if (is_writing && is_last)
        return SHELF_BUSY;
    bool is_alone = !is_writing && file->end - file->first == 1;
    if (is_alone && (is_crowded || file->size <= ONE_DISK_BLOCK || file->stride == MAX_STRIDE))
        return SHELF_SMALL;
    if (file->stride == MAX_STRIDE)
        return SHELF_SPENT;
    return file->stride > 1 ? SHELF_SUMMED : file->stride ? SHELF_PLAIN : SHELF_RECORDED;
}

static void add_process(struct inventory *inventory, struct node_directory *node,
                        const struct node_file *found, size_t count, bool is_writing)
{
    size_t first = inventory->count;
    int64_t covered = -1;
    for (const struct node_file *file = found; file < found + count; file++) {
        /* Whoever merged it into an earlier file was killed before it could be removed. */
        if (trace_segment_of(file->name) <= covered) {
            unlinkat(node->fd, file->name, 0);
            continue;
        }
        char *path = xasprintf("/proc/self/fd/%d/%s", node->fd, file->name);
        bool can_shrink = count > 1 || file->size > ONE_DISK_BLOCK;
        struct age age = can_shrink ? age_of_file(path) : (struct age){0};
        covered = age.stride ? age.last_segment : covered;
        inventory->paths[inventory->count] = path;
        inventory->files[inventory->count++] =
            (struct stock){.size = file->size,
                           .stride = age.stride,
                           .written_ns = age.last_ns ? age.last_ns : file->written_ns};
    }
    for (size_t i = first; i < inventory->count; i++) {
        struct stock *file = &inventory->files[i];
        file->first = first;
        file->end = inventory->count;
        file->shelf = shelf_of(file, is_writing, i + 1 == file->end, inventory->is_crowded);
        inventory->shelf_bytes[file->shelf] += node_file_cost(file->size);
    }
}

int inventory_take(struct inventory *inventory, struct node_directory *node)
{
    struct node_files found = {0};
    *inventory = (struct inventory){0};
    int result = node_directory_recount(node, &found);
    inventory->is_crowded = found.count > MAX_FILES;
    if (result == 0 && found.count) {
        qsort(found.items, found.count, sizeof *found.items, by_name);
        inventory->files = xcalloc(found.count, sizeof *inventory->files);
        inventory->paths = xcalloc(found.count, sizeof *inventory->paths);
    }
    for (size_t first = 0, end; result == 0 && first < found.count; first = end) {
        struct text stem = trace_stem_of(found.items[first].name);
        bool is_writing = found.items[first].is_writing;
        for (end = first + 1;
             end < found.count && text_equal(stem, trace_stem_of(found.items[end].name)); end++)
            is_writing |= found.items[end].is_writing;
        add_process(inventory, node, found.items + first, end - first, is_writing);
    }
    free(found.items);
    return result;
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->paths[i]);
    free(inventory->paths);
    free(inventory->files);
}
