/* The element types, as the PyTorch profiler's files name them. */
#pragma once

#include "base/text.h"

struct torch_type {
    const char *in_cpp, *as_scalar; /* in "Input type", and in a collective's "dtype" */
    uint32_t dtype, size;           /* the first is numbered as in model/shapes.c */
};

/* Both give NULL for an unknown type. */
const struct torch_type *torch_type_named(struct text name);
const struct torch_type *torch_type_numbered(uint64_t dtype);
