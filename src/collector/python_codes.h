/* Copies of a process's code objects, kept until it frees them. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "collector/job_memory.h"
#include "ring/python_map.h"

struct python_code {
    uint64_t frees_before; /* the job's count, from before the frame that led here was read */
    struct text file, function, line_table;
    struct text bytecode; /* only where it lies in the object */
    int32_t first_line;
    bool is_generator;
    size_t size;
    char bytes[];
};

struct python_codes {
    struct map by_address;
    size_t size;
};

/* Where to read, and the job's count of frees from before the address was seen in a frame. */
struct python_view {
    struct job_memory *memory;
    const struct python_layout *layout;
    const struct python_map *map;
    uint64_t frees_before;
};

/* Valid until the next call. NULL if it is no code object, or may have been freed meanwhile. */
const struct python_code *python_codes_find(struct python_codes *codes,
                                            const struct python_view *view, uint64_t address);
void python_codes_free(struct python_codes *codes);
