/* A node's files by process, and what ageing could do with each. */
#pragma once

#include "trace/node_directory.h"
#include "trace/reader.h"

/* Readers hold every process's description. */
#define MAX_FILES 10000

enum shelf {
    SHELF_RECORDED,
    SHELF_PLAIN,  /* without detail */
    SHELF_SUMMED, /* with a stride that can still grow */
    SHELF_SMALL,  /* of a process that has ended, and leaves nothing to shrink */
    SHELF_SPENT,  /* at the longest stride */
    SHELF_BUSY,   /* being written, or dealt with in this round */
    SHELF_COUNT
};

struct stock {
    enum shelf shelf;
    int64_t size, stride, written_ns;
    size_t first, end; /* the files of its process */
};

struct inventory {
    struct stock *files; /* by process, then oldest first */
    char **paths;
    size_t count;
    bool is_crowded; /* then any ended process with one file counts as small */
    int64_t shelf_bytes[SHELF_COUNT];
};

/* Needs the right to tend, and recounts. Paths lead through the open directory. */
int inventory_take(struct inventory *inventory, struct node_directory *node);
void inventory_free(struct inventory *inventory);

static inline struct segment_list inventory_paths(const struct inventory *inventory, size_t first,
                                                  size_t end)
{
    return (struct segment_list){inventory->paths + first, end - first};
}
