/* An operator's inputs, from "Input Dims" and "Input type". */
#pragma once

#include "base/table.h"
#include "import/trace_events.h"

/* Every step repeats the same inputs, so each text is taken apart only once. Zeroed is empty. */
struct kineto_inputs {
    struct table written; /* an entry's index is that of its result */
    struct packed_inputs {
        uint32_t offset, size;
    } * results;
    size_t capacity;
    struct buffer all_packed, scratch;
};

/* As in model/shapes.h, and valid until the next call. Empty if there is no tensor. */
struct text kineto_inputs_pack(struct kineto_inputs *known, const struct trace_event *event);
void kineto_inputs_free(struct kineto_inputs *known);
/* Of all the tensors, or -1. */
int64_t kineto_input_bytes(const struct trace_event *event);
