#include "probes/torch/accesses.h"

#include "probes/torch/inputs.h"
#include "recorder/record.h"

#define ADDRESSES_PER_RECORD 64
#define ATEN "aten::"

struct batch {
    uint64_t addresses[ADDRESSES_PER_RECORD];
    size_t count;
};

static bool ends_with(struct text text, const char *end)
{
    size_t size = strlen(end);
    return text.size >= size && memcmp(text.data + text.size - size, end, size) == 0;
}

/* Those that copy now and then, such as reshape, do so through an operator that is not listed. */
static bool reads_only_sizes(struct text name)
{
    static const char names[] =
        " _reshape_alias _unsafe_view alias as_strided as_strided_ chunk contiguous detach detach_ "
        "diagonal expand expand_as flatten is_same_size lift_fresh mT movedim narrow numpy_T "
        "permute reshape reshape_as resolve_conj resolve_neg result_type select size slice split "
        "split_with_sizes squeeze squeeze_ stride t t_ to transpose transpose_ type_as unbind "
        "unflatten unfold unsqueeze unsqueeze_ view view_as view_as_complex view_as_real ";
    if (!text_starts_with(name, ATEN))
        return false;
    name = (struct text){name.data + strlen(ATEN), name.size - strlen(ATEN)};
    char spaced[24] = " ";
    if (text_starts_with(name, "new_") || ends_with(name, "_like"))
        return true;
    if (name.size + 2 > sizeof spaced)
        return false;
    memcpy(spaced + 1, name.data, name.size);
    spaced[name.size + 1] = ' ';
    return memmem(names, sizeof names, spaced, name.size + 2) != NULL;
}

static void add(struct batch *batch, const struct torch_layout *layout, const struct ivalue *value)
{
    if (value->tag != layout->tensor_tag || value->payload == layout->undefined_tensor)
        return;
    /* A sparse tensor has no storage, and a meta tensor no data. */
    const char *storage = FIELD_AT(const char *, value->payload, layout->storage);
    uint64_t address = storage ? FIELD_AT(uint64_t, storage, layout->storage_data) : 0;
    if (address)
        batch->addresses[batch->count++] = address;
    if (batch->count == ADDRESSES_PER_RECORD) {
        record_accesses(batch->addresses, batch->count);
        batch->count = 0;
    }
}

void torch_record_accesses(const struct torch_layout *layout, const void *function,
                           struct text name)
{
    if (reads_only_sizes(name))
        return;
    struct batch batch = {0};
    struct ivalues inputs = FIELD_AT(struct ivalues, function, layout->inputs);
    for (size_t i = 0; i < inputs.count; i++) {
        struct ivalues list = torch_tensor_list(layout, &inputs.items[i]);
        add(&batch, layout, &inputs.items[i]);
        for (size_t j = 0; j < list.count; j++)
            add(&batch, layout, &list.items[j]);
    }
    if (batch.count)
        record_accesses(batch.addresses, batch.count);
}
