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

void notes_free(struct notes *notes)
{
    table_free(&notes->lines);
}
