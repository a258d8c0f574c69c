/* Sentences about what is missing or uncertain, each kept once. Zeroed is empty. */
#pragma once

#include "base/table.h"

struct notes {
    struct table lines;
};

void notes_add(struct notes *notes, const char *format, ...) PRINTF_LIKE(2, 3);
void notes_add_all(struct notes *notes, const struct notes *more);
void notes_free(struct notes *notes);

static inline size_t notes_count(const struct notes *notes)
{
    return notes->lines.count;
}

static inline struct text notes_line(const struct notes *notes, size_t index)
{
    return table_text(&notes->lines, (uint32_t)index);
}
