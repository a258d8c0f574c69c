#include "export/msprof/inputs.h"

#include <ctype.h>

#include "model/shapes.h"

static void add_type(struct buffer *types, const char *name)
{
    static const char *const renamed[][2] = {
        {"float32", "FLOAT"}, {"float64", "DOUBLE"}, {"bfloat16", "DT_BF16"}};
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        if (strcmp(name, renamed[i][0]) == 0)
            name = renamed[i][1];
    for (; *name; name++)
        buffer_add(types, &(char){(char)toupper((unsigned char)*name)}, 1);
}

void prof_inputs_describe(struct prof_inputs *inputs, struct text packed)
{
    inputs->shapes.size = inputs->types.size = 0;
    for (struct scanner in = scanner_over(packed); !scanner_done(&in) && !in.failed;) {
        uint64_t tag = scan_varint(&in);
        if (tag < SHAPE_TENSOR)
            continue;
        buffer_add_string(&inputs->shapes, inputs->types.size ? ";" : "\"");
        buffer_add_string(&inputs->types, inputs->types.size ? ";" : "");
        add_type(&inputs->types, shapes_dtype_name(tag - SHAPE_TENSOR) ?: "undefined");
        for (uint64_t i = 0, rank = scan_varint(&in); i < rank && !in.failed; i++) {
            buffer_add_string(&inputs->shapes, i ? "," : "");
            buffer_add_decimal(&inputs->shapes, (int64_t)scan_varint(&in));
        }
    }
    buffer_add_string(&inputs->shapes, inputs->types.size ? "\"" : "");
}

void prof_inputs_free(struct prof_inputs *inputs)
{
    buffer_free(&inputs->shapes);
    buffer_free(&inputs->types);
}
