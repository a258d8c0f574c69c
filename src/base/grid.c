#include "base/grid.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"

void grid_add_text(struct grid *grid, struct text cell)
{
    struct buffer escaped = {0};
    escape_for_terminal(&escaped, cell);
    buffer_add_text(&grid->cells, buffer_text(&escaped));
    buffer_free(&escaped);
}

void grid_add(struct grid *grid, const char *format, ...)
{
    char cell[256];
    va_list values;
    va_start(values, format);
    vsnprintf(cell, sizeof cell, format, values);
    va_end(values);
    grid_add_text(grid, text_of(cell));
}

/* Characters from U+3000 on are mostly CJK, and two columns wide. */
size_t grid_width_of(struct text cell)
{
    size_t width = 0;
    for (size_t i = 0; i < cell.size; i++) {
        uint8_t byte = (uint8_t)cell.data[i];
        width += (byte & 0xc0) == 0x80 ? 0 : byte >= 0xe3 ? 2 : 1;
    }
    return width;
}

void grid_finish(struct grid *grid, struct buffer *out)
{
    size_t columns = strlen(grid->alignments), *widths = xcalloc(columns, sizeof *widths);
    struct scanner in = scanner_over(buffer_text(&grid->cells));
    for (size_t i = 0; !scanner_done(&in); i = i + 1 == columns ? 0 : i + 1) {
        size_t width = grid_width_of(scan_text(&in));
        widths[i] = MAX(widths[i], width);
    }
    in = scanner_over(buffer_text(&grid->cells));
    size_t owed = 0; /* spaces, which are not written at the end of a line */
    for (size_t i = 0; !scanner_done(&in); i = i + 1 == columns ? 0 : i + 1) {
        struct text cell = scan_text(&in);
        size_t padding = widths[i] - grid_width_of(cell);
        bool right = grid->alignments[i] == 'r';
        owed += (i ? 2 : 0) + (right ? padding : 0);
        if (cell.size) {
            buffer_printf(out, "%*s%.*s", (int)owed, "", (int)cell.size, cell.data);
            owed = 0;
        }
        owed += right ? 0 : padding;
        if (i + 1 == columns) {
            buffer_add_string(out, "\n");
            owed = 0;
        }
    }
    free(widths);
    buffer_free(&grid->cells);
}
