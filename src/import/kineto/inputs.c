#include "import/kineto/inputs.h"

#include <stdlib.h>

#include "model/shapes.h"
#include "model/torch_types.h"

#define MAX_RANK 24
#define MOST_BYTES 1024
#define MOST_KNOWN_BYTES (2 << 20)

struct inputs {
    struct json_walk dims, types;
};

struct input {
    struct json_value dims;
    struct text type;
};

static struct json_value dims_of(const struct trace_event *event)
{
    struct json_value dims = trace_arg(event, "Input Dims");
    return dims.kind != JSON_ABSENT ? dims : trace_arg(event, "Input dims");
}

static struct inputs inputs_of(const struct trace_event *event)
{
    return (struct inputs){json_walk(dims_of(event)), json_walk(trace_arg(event, "Input type"))};
}

static bool next_input(struct inputs *inputs, struct input *input)
{
    struct json_member dims, type;
    if (!json_next(&inputs->dims, &dims))
        return false;
    input->dims = dims.value;
    input->type = json_next(&inputs->types, &type) ? type.value.text : (struct text){0};
    return true;
}

/* Gives the rank, or -1 for sizes that are not plain. */
static int read_sizes(struct json_value dims, int64_t sizes[MAX_RANK])
{
    struct json_walk walk = json_walk(dims);
    int rank = 0;
    for (struct json_member size; json_next(&walk, &size); rank++)
        if (rank == MAX_RANK || !json_to_integer(size.value, &sizes[rank]) || sizes[rank] < 0)
            return -1;
    return rank;
}

static void pack_tensor(struct buffer *packed, uint32_t dtype, const int64_t *sizes, int rank)
{
    buffer_add_varint(packed, rank < 0 ? SHAPE_UNKNOWN : SHAPE_TENSOR + dtype);
    if (rank >= 0)
        buffer_add_varint(packed, (uint64_t)rank);
    for (int i = 0; i < rank; i++)
        buffer_add_varint(packed, (uint64_t)sizes[i]);
}

/* The file gives no types for the tensors of a list. */
static void pack_list(struct buffer *packed, struct json_value dims)
{
    struct json_walk walk = json_walk(dims);
    int64_t sizes[MAX_RANK];
    buffer_add_varint(packed, SHAPE_LIST_BEGIN);
    struct json_member item;
    bool has_more = json_next(&walk, &item);
    if (!has_more)
        buffer_add_varint(packed, SHAPE_LEFT_OUT);
    for (; has_more && packed->size < MOST_BYTES; has_more = json_next(&walk, &item))
        pack_tensor(packed, SHAPE_NO_DTYPE, sizes, read_sizes(item.value, sizes));
    if (has_more)
        buffer_add_varint(packed, SHAPE_LEFT_OUT);
    buffer_add_varint(packed, SHAPE_LIST_END);
}

/* Whether it holds a tensor. */
static bool pack_input(struct buffer *packed, const struct input *input)
{
    if (text_equal(input->type, text_of("TensorList"))) {
        pack_list(packed, input->dims);
        return true;
    }
    const struct torch_type *type = torch_type_named(input->type);
    int64_t sizes[MAX_RANK];
    int rank = read_sizes(input->dims, sizes);
    if (type || rank)
        pack_tensor(packed, type ? type->dtype : SHAPE_NO_DTYPE, sizes, rank);
    else
        buffer_add_varint(packed, SHAPE_NOT_A_TENSOR);
    return type || rank;
}

static struct text pack_inputs(const struct trace_event *event, struct buffer *packed)
{
    struct inputs inputs = inputs_of(event);
    bool saw_tensor = false;
    packed->size = 0;
    for (struct input input; next_input(&inputs, &input);) {
        if (packed->size >= MOST_BYTES) {
            buffer_add_varint(packed, SHAPE_LEFT_OUT);
            break;
        }
        saw_tensor |= pack_input(packed, &input);
    }
    return saw_tensor ? buffer_text(packed) : (struct text){0};
}

struct text kineto_inputs_pack(struct kineto_inputs *known, const struct trace_event *event)
{
    struct json_value dims = dims_of(event);
    if (dims.kind != JSON_ARRAY)
        return (struct text){0};
    if (known->written.bytes.size > MOST_KNOWN_BYTES) {
        table_clear(&known->written);
        known->all_packed.size = 0;
    }
    struct text types = trace_arg(event, "Input type").text;
    known->scratch.size = 0;
    buffer_add(&known->scratch, dims.text.data, dims.text.size);
    buffer_add(&known->scratch, types.data, types.size);
    size_t count = known->written.count,
           index = table_add(&known->written, buffer_text(&known->scratch));
    if (index == count) {
        struct text packed = pack_inputs(event, &known->scratch);
        ARRAY_RESERVE(known->results, known->capacity, count + 1);
        known->results[index] =
            (struct packed_inputs){(uint32_t)known->all_packed.size, (uint32_t)packed.size};
        buffer_add(&known->all_packed, packed.data, packed.size);
    }
    struct packed_inputs result = known->results[index];
    return result.size
               ? (struct text){(const char *)known->all_packed.data + result.offset, result.size}
               : (struct text){0};
}

void kineto_inputs_free(struct kineto_inputs *known)
{
    table_free(&known->written);
    free(known->results);
    buffer_free(&known->all_packed);
    buffer_free(&known->scratch);
}

int64_t kineto_input_bytes(const struct trace_event *event)
{
    struct inputs inputs = inputs_of(event);
    int64_t total = -1, sizes[MAX_RANK];
    for (struct input input; next_input(&inputs, &input);) {
        const struct torch_type *type = torch_type_named(input.type);
        int rank = read_sizes(input.dims, sizes);
        if (!type || rank < 0)
            return -1;
        int64_t bytes = type->size;
        for (int i = 0; i < rank; i++)
            bytes = saturating_multiply(bytes, sizes[i]);
        total = saturating_add(MAX(total, 0), bytes);
    }
    return total;
}
