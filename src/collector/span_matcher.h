/* Gives each open span a slot, and finds it again for its end. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "model/nesting.h"

struct span_matcher {
    struct matched_span {
        uint64_t id; /* 0 for an operator */
        int64_t begin_ns;
        uint32_t thread, kind;
        bool open;
    } * spans;
    size_t span_count, span_capacity;
    uint32_t *free_slots;
    size_t free_count, free_capacity;
    struct nesting operators;
    struct map by_id;
};

/* With `id` 0 the span is matched by nesting. NO_SLOT if too many are open, or the id is. */
uint32_t span_matcher_begin(struct span_matcher *matcher, const struct event *begin, uint64_t id);
/* Both give NO_SLOT for an end whose begin was not recorded. */
uint32_t span_matcher_find(const struct span_matcher *matcher, uint64_t id);
uint32_t span_matcher_find_operator(const struct span_matcher *matcher, uint32_t thread,
                                    uint32_t still_open);
void span_matcher_end(struct span_matcher *matcher, uint32_t slot);
void span_matcher_free(struct span_matcher *matcher);
