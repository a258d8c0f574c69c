/* Which files of msprof or torch_npu a directory holds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum part {
    PART_TIMELINE,
    PART_OPERATORS, /* op_summary or kernel_details */
    PART_TASKS,
    PART_STEPS,
    PART_RANGES,
    PART_BLOCKS,
    PART_POOLS,
    PART_DATABASE,
    PART_COUNT
};

struct part_files {
    struct part_file {
        char *path;
        long long slice, stamp; /* the slice is -1 for a whole file */
    } * items;
    size_t count, capacity;
};

enum maker { MAKER_NONE, MAKER_MSPROF, MAKER_TORCH_NPU };

/* Zeroed is empty. */
struct layout {
    enum maker maker;
    char *root; /* the PROF or *_ascend_pt directory, which says whose the files are; may be NULL */
    struct part_files parts[PART_COUNT]; /* of the newest export, slices in order */
    bool has_older_exports;
};

/* `maker` stays MAKER_NONE unless the directory is one recording, exported or not. */
void layout_of_directory(struct layout *layout, const char *path);
/* A file that was named alone. */
void layout_of_file(struct layout *layout, const char *path, enum part part);
/* What a file's name says that it is. PART_COUNT and MAKER_NONE if nothing. */
enum part layout_part_by_name(const char *path, enum maker *maker);
void layout_free(struct layout *layout);
