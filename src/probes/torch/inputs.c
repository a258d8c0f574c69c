#include "probes/torch/inputs.h"

#include "model/shapes.h"

#define MAX_RANK 24
/* The largest tensor, a list's brackets and SHAPE_LEFT_OUT. */
#define ROOM_FOR_ONE ((MAX_RANK + 2) * VARINT_MAX_SIZE + 4)
/* An index list may start with absent tensors. */
#define LIST_ITEMS_EXAMINED 8

struct packer {
    const struct torch_layout *layout;
    uint8_t *at;
    const uint8_t *limit;
    bool saw_tensor;
};

static void pack_tensor(struct packer *packer, const char *tensor)
{
    const struct torch_layout *layout = packer->layout;
    uint8_t *start = packer->at;
    size_t rank = FIELD_AT(size_t, tensor, layout->rank);
    packer->saw_tensor = true;
    if (rank <= MAX_RANK && FIELD_AT(const void *, tensor, 0) != layout->nested_vtable) {
        const int64_t *sizes = tensor_sizes(tensor, layout->rank);
        uint64_t product = 1;
        packer->at = varint_put(start, SHAPE_TENSOR + FIELD_AT(uint16_t, tensor, layout->dtype));
        *packer->at++ = (uint8_t)rank;
        for (size_t i = 0; i < rank; i++) {
            packer->at = varint_put(packer->at, (uint64_t)sizes[i]);
            product *= (uint64_t)sizes[i];
        }
        /* Symbolic and custom sizes are kept elsewhere, and leave these two at odds. */
        if (product == FIELD_AT(uint64_t, tensor, layout->element_count))
            return;
    }
    *start = SHAPE_UNKNOWN;
    packer->at = start + 1;
}

/* False once the room has run out. */
static bool pack_plain(struct packer *packer, const struct ivalue *value)
{
    if (packer->at >= packer->limit) {
        *packer->at++ = SHAPE_LEFT_OUT;
        return false;
    }
    if (value->tag == packer->layout->tensor_tag &&
        value->payload != packer->layout->undefined_tensor)
        pack_tensor(packer, value->payload);
    else
        *packer->at++ = SHAPE_NOT_A_TENSOR;
    return true;
}

struct ivalues torch_tensor_list(const struct torch_layout *layout, const struct ivalue *value)
{
    if (layout->list_items && value->tag == layout->list_tag) {
        const struct ivalue *const *vector =
            &FIELD_AT(const struct ivalue *, value->payload, layout->list_items);
        struct ivalues list = {vector[0], (size_t)(vector[1] - vector[0])};
        for (size_t i = 0; i < MIN(list.count, LIST_ITEMS_EXAMINED); i++)
            if (list.items[i].tag == layout->tensor_tag)
                return list;
    }
    return (struct ivalues){0};
}

struct text torch_pack_inputs(const struct torch_layout *layout, const void *function,
                              uint8_t packed[RECORD_MAX_SHAPES])
{
    struct packer packer = {layout, packed, packed + RECORD_MAX_SHAPES - ROOM_FOR_ONE};
    struct ivalues inputs = FIELD_AT(struct ivalues, function, layout->inputs);
    bool has_room = true;
    for (size_t i = 0; has_room && i < inputs.count; i++) {
        struct ivalues list = torch_tensor_list(layout, &inputs.items[i]);
        if (!list.count || packer.at >= packer.limit) {
            has_room = pack_plain(&packer, &inputs.items[i]);
            continue;
        }
        *packer.at++ = SHAPE_LIST_BEGIN;
        for (size_t j = 0; has_room && j < list.count; j++)
            has_room = pack_plain(&packer, &list.items[j]);
        *packer.at++ = SHAPE_LIST_END;
    }
    return (struct text){(const char *)packed,
                         packer.saw_tensor ? (size_t)(packer.at - packed) : 0};
}
