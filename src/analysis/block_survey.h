/* What a process's single blocks show: which leaked, which were wasted, and how pools swing. */
#pragma once

#include "analysis/leaked_blocks.h"

/* The blocks of one source line that were wasted in one way. */
struct wasting_line {
    struct pool_id pool;
    enum waste waste;
    char *where;
    int64_t blocks, largest_bytes, longest_calls;
    double byte_calls;
};

/* Of the steps after the first, those whose lowest level is the least and most of their peak. */
struct pool_swing {
    struct swing {
        int64_t step, lowest_bytes, peak_bytes;
    } widest, narrowest; /* with no peak if there was no such step */
    struct pool_id pool;
    int64_t lowest_bytes;
};

struct block_survey {
    struct leaked_blocks leaked;
    struct wasting_line *lines; /* most bytes times calls first */
    size_t line_count, line_capacity;
    struct pool_swing *swings;
    size_t swing_count, swing_capacity;
    bool has_accesses;
};

/* `memory` is of the whole process. */
void block_survey_make(struct block_survey *survey, struct source *source,
                       const struct memory *memory, const struct selection *selection);
void block_survey_free(struct block_survey *survey);
