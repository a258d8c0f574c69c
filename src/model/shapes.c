#include "model/shapes.h"

/* PyTorch's own order, so that its probe need not translate. */
static const char *const dtype_names[] = {
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex32",
    "complex64",
    "complex128",
    "bool",
    "qint8",
    "quint8",
    "qint32",
    "bfloat16",
    "quint4x2",
    "quint2x4",
    "bits1x8",
    "bits2x4",
    "bits4x2",
    "bits8",
    "bits16",
    "float8_e5m2",
    "float8_e4m3fn",
    "float8_e5m2fnuz",
    "float8_e4m3fnuz",
    "uint16",
    "uint32",
    "uint64",
    "uint1",
    "uint2",
    "uint3",
    "uint4",
    "uint5",
    "uint6",
    "uint7",
    "int1",
    "int2",
    "int3",
    "int4",
    "int5",
    "int6",
    "int7",
    "float8_e8m0fnu",
    "float4_e2m1fn_x2",
};

const char *shapes_dtype_name(uint64_t dtype)
{
    return dtype < COUNT_OF(dtype_names) ? dtype_names[dtype] : NULL;
}

static void describe_tensor(uint64_t dtype, struct scanner *in, struct buffer *out)
{
    if (dtype < COUNT_OF(dtype_names))
        buffer_add_string(out, dtype_names[dtype]);
    else if (dtype != SHAPE_NO_DTYPE)
        buffer_printf(out, "dtype%u", (unsigned)dtype);
    buffer_add_string(out, "[");
    for (uint64_t i = 0, rank = scan_varint(in); i < rank && !in->failed; i++) {
        buffer_add_string(out, i ? ", " : "");
        buffer_add_decimal(out, (int64_t)scan_varint(in));
    }
    buffer_add_string(out, "]");
}

void shapes_describe(struct text shapes, struct buffer *out)
{
    static const char *const symbols[SHAPE_TENSOR] = {"-", "(", ")", "?", "...", "?", "?", "?"};
    struct scanner in = scanner_over(shapes);
    for (bool first = true; !scanner_done(&in) && !in.failed;) {
        uint64_t tag = scan_varint(&in);
        if (!first && tag != SHAPE_LIST_END)
            buffer_add_string(out, ", ");
        first = tag == SHAPE_LIST_BEGIN;
        if (tag < SHAPE_TENSOR)
            buffer_add_string(out, symbols[tag]);
        else
            describe_tensor(tag - SHAPE_TENSOR, &in, out);
    }
}
