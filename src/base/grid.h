/* A table for the terminal, with columns as wide as their cells. */
#pragma once

#include "base/buffer.h"

struct grid {
    const char *alignments; /* 'l' or 'r' for each column */
    struct buffer cells;
};

/* Cells fill rows from the left, and are escaped for the terminal. */
void grid_add_text(struct grid *grid, struct text cell);
void grid_add(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);
/* Also frees the cells. */
void grid_finish(struct grid *grid, struct buffer *out);
/* In columns. */
size_t grid_width_of(struct text cell);
