/* The rows of `collectives`, which join the stages of each call of one process. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "export/sqlite/filling.h"

struct collective_rows {
    struct open_collective *open;
    size_t count, capacity;
    struct map index_by_call;
};

void collective_rows_take(struct collective_rows *rows, struct filling *filling,
                          const struct event *event);
/* Writes the calls that have not finished, and leaves it empty. */
void collective_rows_finish(struct collective_rows *rows, struct filling *filling);
