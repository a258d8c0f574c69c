#include "model/notes.h"

#include <stdarg.h>
#include <stdio.h>

#define MAX_NOTES 200

void notes_add(struct notes *notes, const char *format, ...)
{
    char line[2048] = "Further notes are left out.";
    if (notes_count(notes) < MAX_NOTES) {
        va_list values;
        va_start(values, format);
        vsnprintf(line, sizeof line, format, values);
        va_end(values);
    }
    table_add(&notes->lines, text_of(line));
}

void notes_add_all(struct notes *notes, const struct notes *more)
{
    for (size_t i = 0; i < notes_count(more); i++)
        notes_add(notes, "%.*s", (int)notes_line(more, i).size, notes_line(more, i).data);
}

void notes_free(struct notes *notes)
{
    table_free(&notes->lines);
}
