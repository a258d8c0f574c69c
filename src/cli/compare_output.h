/* A comparison for people, and for programs. */
#pragma once

#include "analysis/compare.h"

struct compare_view {
    const struct comparison *comparison;
    const char *paths[SIDE_COUNT];
    size_t shown; /* rows of each table */
    bool in_sequence;
};

void compare_write_text(const struct compare_view *view, struct buffer *out);
void compare_write_json(const struct compare_view *view, struct buffer *out);
