/* The rows of `spans`, from one process's events. Zeroed is empty. */
#pragma once

#include "export/sqlite/filling.h"
#include "model/nesting.h"

/* Each nests apart, so that self times are those of `ops`. */
enum span_family { FAMILY_CALLS, FAMILY_RUNTIME, FAMILY_HOST, FAMILY_COUNT };

struct span_rows {
    struct nesting nestings[FAMILY_COUNT];
    struct open_span_row {
        int64_t number; /* 0 for a slot that is free */
        int64_t children_ns;
        enum phase phase;
    } * open;
    size_t capacity;
};

void span_rows_take(struct span_rows *rows, struct filling *filling, const struct event *event);
void span_rows_free(struct span_rows *rows);
