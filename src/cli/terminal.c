#include "cli/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/grid.h"

struct terminal terminal_at(int fd)
{
    const char *kind = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    struct terminal terminal = {isatty(fd), .rows = SCREEN_ROWS, SCREEN_COLUMNS};
    terminal.can_draw = terminal.is_one && kind && *kind && strcmp(kind, "dumb") != 0;
    terminal.has_colour = terminal.can_draw && !(no_colour && *no_colour);
    struct winsize size;
    if (terminal.is_one && ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col) {
        terminal.rows = size.ws_row;
        terminal.columns = size.ws_col;
    }
    return terminal;
}

struct text terminal_clip(struct text text, size_t columns)
{
    size_t size = 0;
    for (size_t width = 0; size < text.size; size++)
        if ((width += grid_width_of((struct text){text.data + size, 1})) > columns)
            break;
    return (struct text){text.data, size};
}

void terminal_wrap(struct text line, size_t columns, struct buffer *out)
{
    size_t indent = 0;
    while (indent < MIN(line.size, columns / 2) && line.data[indent] == ' ')
        indent++;
    line = (struct text){line.data + indent, line.size - indent};
    do {
        size_t size = terminal_clip(line, columns - indent).size;
        /* A path stays whole, to be copied. */
        const char *space = size == line.size ? NULL : memrchr(line.data, ' ', size + 1);
        if (size < line.size && !space)
            space = memchr(line.data, ' ', line.size);
        size = space ? (size_t)(space - line.data) : line.size;
        buffer_printf(out, "%*s%.*s\n", (int)indent, "", (int)size, line.data);
        size += space != NULL;
        line = (struct text){line.data + size, line.size - size};
    } while (line.size);
}

struct text terminal_next_line(struct text *lines)
{
    const char *end = memchr(lines->data, '\n', lines->size);
    struct text line = {lines->data, end ? (size_t)(end - lines->data) : lines->size};
    size_t taken = line.size + (end != NULL);
    *lines = (struct text){lines->data + taken, lines->size - taken};
    return line;
}

bool terminal_is_row(struct text line)
{
    size_t indent = 0;
    while (indent < line.size && line.data[indent] == ' ')
        indent++;
    return memmem(line.data + indent, line.size - indent, "  ", 2);
}
