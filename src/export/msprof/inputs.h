/* An operator's tensors in msprof's words, with semicolons between them. Zeroed is empty. */
#pragma once

#include "base/buffer.h"

struct prof_inputs {
    struct buffer shapes; /* in quotes, as in "8,64;64" */
    struct buffer types;
};

/* `packed`: see model/shapes.h. */
void prof_inputs_describe(struct prof_inputs *inputs, struct text packed);
void prof_inputs_free(struct prof_inputs *inputs);
