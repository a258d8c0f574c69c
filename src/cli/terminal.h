/* What text for people needs to know of where it goes. */
#pragma once

#include "base/buffer.h"

#define SCREEN_ROWS 24
#define SCREEN_COLUMNS 80

#define STYLE_PLAIN "\033[0m"
#define STYLE_BOLD "\033[1m"
#define STYLE_RED "\033[1;31m"
#define STYLE_YELLOW "\033[1;33m"

struct terminal {
    bool is_one;          /* and not a pipe or a file */
    bool can_draw;        /* it moves its cursor: TERM is set, and is not dumb */
    bool has_colour;      /* and NO_COLOR is not set */
    size_t rows, columns; /* those of a usual screen, if unknown */
};

struct terminal terminal_at(int fd);
/* Breaks one line, which has no newline, at spaces. The lines that follow keep its indent. */
void terminal_wrap(struct text line, size_t columns, struct buffer *out);
/* The start of the text that fits. */
struct text terminal_clip(struct text text, size_t columns);
/* Gives the next line, without its newline. */
struct text terminal_next_line(struct text *lines);
/* Of a table: only those have a run of spaces after their indent. */
bool terminal_is_row(struct text line);
