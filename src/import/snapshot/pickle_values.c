/*
 * A list or dict is the number of its last batch of items, from 1. A batch is the number of the one
 * before, its count and its items, as varints. Equal batches, such as stacks, are kept once.
 */
#include "import/snapshot/pickle.h"

#define KIND_BITS 3

enum pickle_kind pickle_kind(pickle_value value)
{
    return value & ((1 << KIND_BITS) - 1);
}

static uint64_t number_of(pickle_value value)
{
    return value >> KIND_BITS;
}

pickle_value pickle_make(enum pickle_kind kind, uint64_t number)
{
    return number << KIND_BITS | kind;
}

pickle_value pickle_make_integer(struct pickle *pickle, int64_t number)
{
    if (number >= 0 && number <= INT64_MAX >> KIND_BITS)
        return pickle_make(PICKLE_INTEGER, (uint64_t)number);
    struct text bytes = {(const char *)&number, sizeof number};
    return pickle_make(PICKLE_WIDE_INTEGER, table_add(&pickle->texts, bytes));
}

pickle_value pickle_make_text(struct pickle *pickle, struct text text)
{
    return pickle_make(PICKLE_TEXT, table_add(&pickle->texts, text));
}

pickle_value pickle_word(struct pickle *pickle, const char *text)
{
    return pickle_make_text(pickle, text_of(text));
}

pickle_value pickle_extend(struct pickle *pickle, pickle_value container, const pickle_value *items,
                           size_t count, struct buffer *scratch)
{
    if (!count)
        return container;
    scratch->size = 0;
    buffer_add_varint(scratch, number_of(container));
    buffer_add_varint(scratch, count);
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(scratch, items[i]);
    return pickle_make(pickle_kind(container),
                       table_add(&pickle->batches, buffer_text(scratch)) + 1ULL);
}

struct text pickle_text(const struct pickle *pickle, pickle_value value)
{
    return pickle_kind(value) == PICKLE_TEXT
               ? table_text(&pickle->texts, (uint32_t)number_of(value))
               : text_of("");
}

int64_t pickle_integer(const struct pickle *pickle, pickle_value value, int64_t otherwise)
{
    int64_t number = pickle_kind(value) == PICKLE_INTEGER ? (int64_t)number_of(value) : otherwise;
    if (pickle_kind(value) == PICKLE_WIDE_INTEGER)
        memcpy(&number, table_text(&pickle->texts, (uint32_t)number_of(value)).data, sizeof number);
    return number;
}

/* Moves `batch` to the one before, and gives its count with `in` at its items. 0 at the end. */
static size_t open_batch(struct pickle *pickle, uint64_t *batch, struct scanner *in)
{
    if (!*batch || pickle->items_left < 0)
        return 0;
    *in = scanner_over(table_text(&pickle->batches, (uint32_t)*batch - 1));
    *batch = scan_varint(in);
    size_t count = scan_varint(in);
    pickle->items_left -= (int64_t)count;
    return count;
}

void pickle_list(struct pickle *pickle, pickle_value list, struct pickle_items *items)
{
    struct scanner in;
    uint64_t batch = pickle_kind(list) == PICKLE_LIST ? number_of(list) : 0;
    items->count = 0;
    /* Batches come last to first, so all is gathered backwards and then turned round. */
    for (size_t count; (count = open_batch(pickle, &batch, &in)); items->count += count) {
        ARRAY_RESERVE(items->values, items->capacity, items->count + count);
        for (size_t i = count; i-- > 0;)
            items->values[items->count + i] = scan_varint(&in);
    }
    for (size_t i = 0; i < items->count / 2; i++) {
        pickle_value *other = &items->values[items->count - 1 - i], value = *other;
        *other = items->values[i];
        items->values[i] = value;
    }
}

void pickle_find(struct pickle *pickle, pickle_value dict, const pickle_value *keys, size_t count,
                 pickle_value *values)
{
    struct scanner in;
    uint64_t batch = pickle_kind(dict) == PICKLE_DICT ? number_of(dict) : 0;
    memset(values, 0, count * sizeof *values);
    for (size_t items; (items = open_batch(pickle, &batch, &in));) {
        for (; items >= 2; items -= 2) {
            pickle_value key = scan_varint(&in), value = scan_varint(&in);
            for (size_t i = 0; i < count; i++)
                if (keys[i] == key && !values[i])
                    values[i] = value;
        }
    }
}

void pickle_free(struct pickle *pickle)
{
    table_free(&pickle->texts);
    table_free(&pickle->batches);
    buffer_free(&pickle->skipped_class);
}
