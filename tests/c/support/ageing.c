#include "ageing.h"

#include <stdio.h>

#include "trace/ageing/inventory.h"
#include "trace/ageing/rewrite.h"

#define ROOMY_LIMIT 2000000000

static bool age_file(struct node_directory *node, const struct inventory *inventory, size_t index,
                     int64_t stride)
{
    static struct process process;
    struct error err;
    const struct stock *file = &inventory->files[index];
    struct segment_list alone = inventory_paths(inventory, index, index + 1);
    return trace_read_process(inventory_paths(inventory, file->first, file->end), &process, &err) ==
               0 &&
           rewrite_files(node, alone, &process, stride) == REWRITTEN &&
           renameat(node->fd, AGEING_FILE, node->fd, basename(alone.paths[0])) == 0;
}

bool age_node(const char *run, const char *host, int64_t stride)
{
    struct node_directory node;
    struct inventory inventory = {0};
    struct error err;
    if (node_directory_open(&node, run, host, ROOMY_LIMIT, &err) < 0)
        return false;
    bool works = node_directory_begin_tending(&node) && inventory_take(&inventory, &node) == 0;
    for (size_t i = 0; works && i < inventory.count; i++)
        works = age_file(&node, &inventory, i, stride);
    works &= inventory.count > 0;
    inventory_free(&inventory);
    node_directory_close(&node);
    return works;
}
