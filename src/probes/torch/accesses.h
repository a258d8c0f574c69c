/* Records which blocks an operator is given. It reads memory and calls nothing of PyTorch's. */
#pragma once

#include "base/text.h"
#include "probes/torch/layout.h"

/* Only during the start callback, after the operator's own record. */
void torch_record_accesses(const struct torch_layout *layout, const void *function,
                           struct text name);
