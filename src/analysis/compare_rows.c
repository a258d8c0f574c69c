#include "analysis/compare_rows.h"

#include <stdlib.h>

int64_t memory_distance(const struct amounts sides[SIDE_COUNT])
{
    struct amounts by = amounts_difference(sides);
    return saturating_add(saturating_add(llabs(by.allocated_bytes), llabs(by.kept_bytes)),
                          saturating_add(llabs(by.live_bytes), llabs(by.peak_bytes)));
}

void row_judge(struct compare_row *row, bool in_a, bool in_b)
{
    bool differs = memory_distance(row->sides) || row->shapes[SIDE_A] != row->shapes[SIDE_B];
    row->change = !in_a     ? CHANGE_INSERTED
                  : !in_b   ? CHANGE_REMOVED
                  : differs ? CHANGE_CHANGED
                            : CHANGE_NONE;
}

void row_list_append(struct row_list *list, const struct compare_row *row)
{
    ARRAY_RESERVE(list->rows, list->capacity, list->count + 1);
    list->rows[list->count++] = *row;
}

void row_list_merge(struct row_list *list, const struct compare_row *row)
{
    struct text key = {(const char *)row, offsetof(struct compare_row, count)};
    uint32_t index = table_add(&list->keys, key);
    if (index == list->count)
        return row_list_append(list, row);
    list->rows[index].count += row->count;
    for (int side = 0; side < SIDE_COUNT; side++)
        amounts_add(&list->rows[index].sides[side], row->sides[side]);
}

static int by_difference(const void *left, const void *right)
{
    const struct compare_row *a = left, *b = right;
    const int64_t keys[][2] = {
        {memory_distance(a->sides), memory_distance(b->sides)},
        {a->change != CHANGE_NONE, b->change != CHANGE_NONE},
        {llabs(amounts_difference(a->sides).ns), llabs(amounts_difference(b->sides).ns)},
        {b->rank, a->rank},
        {b->where, a->where},
        {b->name, a->name},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] > keys[i][1] ? -1 : 1;
    return 0;
}

void row_list_sort(struct row_list *list)
{
    if (list->count)
        qsort(list->rows, list->count, sizeof *list->rows, by_difference);
}

void row_list_free(struct row_list *list)
{
    free(list->rows);
    table_free(&list->keys);
}
