/* Keeps the words for recent shapes, as a job has few and uses them often. Zeroed is empty. */
#pragma once

#include "base/table_memo.h"

struct shape_texts {
    struct table shapes;
    struct buffer words;
    size_t *ends, capacity; /* in `words`, by shape */
    struct table_memo memo;
};

/* As shapes_describe() has it. Valid until the next call. */
struct text shape_texts_get(struct shape_texts *texts, struct text shapes);
void shape_texts_free(struct shape_texts *texts);
