#include "model/torch_types.h"

#include "base/macros.h"

/* The commonest come first. GCC and Clang name the integers differently. */
static const struct torch_type types[] = {
    {"float", "Float", 6, 4},
    {"c10::BFloat16", "BFloat16", 15, 2},
    {"c10::Half", "Half", 5, 2},
    {"long int", "Long", 4, 8},
    {"long", "Long", 4, 8},
    {"long long", "Long", 4, 8},
    {"__int64", "Long", 4, 8},
    {"int", "Int", 3, 4},
    {"bool", "Bool", 11, 1},
    {"double", "Double", 7, 8},
    {"unsigned char", "Byte", 0, 1},
    {"signed char", "Char", 1, 1},
    {"short int", "Short", 2, 2},
    {"short", "Short", 2, 2},
    {"c10::complex<c10::Half>", "ComplexHalf", 8, 4},
    {"c10::complex<float>", "ComplexFloat", 9, 8},
    {"c10::complex<double>", "ComplexDouble", 10, 16},
    {"c10::qint8", "QInt8", 12, 1},
    {"c10::quint8", "QUInt8", 13, 1},
    {"c10::qint32", "QInt32", 14, 4},
    {"c10::Float8_e5m2", "Float8_e5m2", 23, 1},
    {"c10::Float8_e4m3fn", "Float8_e4m3fn", 24, 1},
    {"c10::Float8_e5m2fnuz", "Float8_e5m2fnuz", 25, 1},
    {"c10::Float8_e4m3fnuz", "Float8_e4m3fnuz", 26, 1},
    {"short unsigned int", "UInt16", 27, 2},
    {"unsigned int", "UInt32", 28, 4},
    {"long unsigned int", "UInt64", 29, 8},
    {"c10::Float8_e8m0fnu", "Float8_e8m0fnu", 44, 1},
    {"c10::Float4_e2m1fn_x2", "Float4_e2m1fn_x2", 45, 1},
};

static bool is(struct text name, const char *string)
{
    return *name.data == *string && text_equal(name, text_of(string));
}

const struct torch_type *torch_type_named(struct text name)
{
    for (size_t i = 0; name.size && i < COUNT_OF(types); i++)
        if (is(name, types[i].in_cpp) || is(name, types[i].as_scalar))
            return &types[i];
    return NULL;
}

const struct torch_type *torch_type_numbered(uint64_t dtype)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].dtype == dtype)
            return &types[i];
    return NULL;
}
