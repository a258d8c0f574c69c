/* The part of a text file that is being parsed, as UTF-8, and where in the file it lies. */
#pragma once

#include <iconv.h>

#include "base/buffer.h"
#include "import/input.h"

struct text_window {
    const char *at, *end; /* what has not been used up */
    bool has_ended;       /* nothing follows `end` */

    struct input *input;
    struct buffer bytes, undecoded;
    iconv_t decoder; /* NULL unless the file is UTF-16 */
    int64_t lines_before, line_start, offset;
};

struct text_position {
    int64_t line, column; /* from 1; columns count bytes */
};

/* Close it after a failure too. */
int text_window_open(struct text_window *window, const char *path, struct error *err);
/* The same, over a file's first bytes alone. */
int text_window_over(struct text_window *window, struct text head, struct error *err);
/* Drops what lies before `at`, and reads on. Both pointers move. */
int text_window_advance(struct text_window *window, struct error *err);
struct text_position text_window_position(const struct text_window *window, const char *at);
void text_window_close(struct text_window *window);

/* "UTF-16LE" or "UTF-16BE" for a text that starts with that BOM or with such ASCII; else NULL. */
const char *text_wide_encoding(struct text head);
