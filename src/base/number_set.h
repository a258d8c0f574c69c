/* A growing set of steps or ranks, kept as sorted ranges. Zeroed is empty. */
#pragma once

#include "base/buffer.h"
#include "base/number_list.h"

struct number_set {
    struct number_range *ranges;
    size_t count, capacity;
};

void number_set_add(struct number_set *set, int64_t number);
void number_set_add_all(struct number_set *set, const struct number_set *more);
bool number_set_has(const struct number_set *set, int64_t number);
int64_t number_set_size(const struct number_set *set);
/* "step 3" or "steps 3, 10-12", shortened in the middle when it is long. */
void number_set_describe(const struct number_set *set, const char *noun, struct buffer *out);
void number_set_free(struct number_set *set);
