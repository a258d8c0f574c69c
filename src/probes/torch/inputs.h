/* Packs an operator's inputs as model/shapes.h describes. It reads memory and calls nothing. */
#pragma once

#include "probes/torch/layout.h"
#include "ring/layout.h"

/* Only during the start callback. Empty if no input is a tensor. */
struct text torch_pack_inputs(const struct torch_layout *layout, const void *function,
                              uint8_t packed[RECORD_MAX_SHAPES]);
/* Empty unless the value is a list that holds tensors. */
struct ivalues torch_tensor_list(const struct torch_layout *layout, const struct ivalue *value);
