/*
 * An operator's inputs, packed so that the job can write them without formatting anything.
 * Each input is one varint tag; a tensor's is followed by its rank and sizes, as varints.
 */
#pragma once

#include "base/buffer.h"

enum shape_tag {
    SHAPE_NOT_A_TENSOR,
    SHAPE_LIST_BEGIN,
    SHAPE_LIST_END,
    SHAPE_UNKNOWN,   /* a tensor without plain sizes */
    SHAPE_LEFT_OUT,  /* there was no room for the rest */
    SHAPE_TENSOR = 8 /* plus the dtype, numbered as in shapes.c */
};

/* For a tensor from a file that gives only its sizes. */
#define SHAPE_NO_DTYPE 119

/* NULL for an unknown one. */
const char *shapes_dtype_name(uint64_t dtype);
/* As "float32[8, 64], -, (int64[3], int64[])". */
void shapes_describe(struct text shapes, struct buffer *out);
