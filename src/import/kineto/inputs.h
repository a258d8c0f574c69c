/* An operator's inputs, from "Input Dims" and "Input type". */
#pragma once

#include "base/buffer.h"
#include "import/trace_events.h"

/* As in model/shapes.h. Empty if there is no tensor. */
struct text kineto_pack_inputs(const struct trace_event *event, struct buffer *packed);
/* Of all the tensors, or -1. */
int64_t kineto_input_bytes(const struct trace_event *event);
