/* Aligns the operators or kernels of two sides. */
#include <stdlib.h>

#include "analysis/align.h"
#include "analysis/compare_rows.h"
#include "base/map.h"

struct sequences {
    struct rank_pairing *pairing;
    const struct sequence *sides[SIDE_COUNT];
};

/* Shapes and lines are left out, so that another batch size or an edit changes no symbol. */
static uint32_t *symbols_of(const struct sequence *sequence, struct map *numbers)
{
    uint32_t *symbols = xcalloc(sequence->count, sizeof *symbols);
    for (size_t i = 0; i < sequence->count; i++) {
        const struct entry *entry = &sequence->entries[i];
        uint64_t *number = map_at(numbers, (uint64_t)entry->within << 32 | entry->name);
        if (!*number)
            *number = numbers->count;
        symbols[i] = (uint32_t)*number;
    }
    return symbols;
}

static uint32_t where_of(const struct sequences *both, enum side side, const struct entry *entry)
{
    return both->pairing->sides[side].uses[entry->stack].where;
}

static unsigned likeness(const void *context, uint32_t a_index, uint32_t b_index)
{
    const struct sequences *both = context;
    const struct entry *a = &both->sides[SIDE_A]->entries[a_index];
    const struct entry *b = &both->sides[SIDE_B]->entries[b_index];
    return 2 * (a->shapes == b->shapes) + 2 * (a->allocated_bytes == b->allocated_bytes) +
           2 * (where_of(both, SIDE_A, a) == where_of(both, SIDE_B, b)) +
           (a->kept_bytes == b->kept_bytes);
}

static void add_row(struct rank_pairing *pairing, const struct compare_row *row)
{
    (pairing->in_sequence ? row_list_append : row_list_merge)(&pairing->comparison->rows, row);
}

static void add_pair(const struct sequences *both, uint32_t a_index, uint32_t b_index)
{
    const uint32_t indexes[] = {a_index, b_index};
    struct compare_row row = {both->pairing->rank->rank, .count = 1, .timed = true};
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (indexes[side] == NO_PARTNER)
            continue;
        const struct entry *entry = &both->sides[side]->entries[indexes[side]];
        row.name = entry->name;
        row.within = entry->within;
        if (where_of(both, side, entry) != NO_TEXT)
            row.where = where_of(both, side, entry);
        row.shapes[side] = entry->shapes;
        row.position[side] = indexes[side] + 1;
        row.sides[side] = entry_amounts(entry);
    }
    row_judge(&row, a_index != NO_PARTNER, b_index != NO_PARTNER);
    both->pairing->rank->entries[row.change]++;
    add_row(both->pairing, &row);
}

static void add_remainders(struct rank_pairing *pairing)
{
    static const char *const names[] = {
        [OUTSIDE_OPERATORS] = "outside operators",
        [WITHOUT_KERNEL] = "operators without kernels",
        [NOT_RECORDED] = "operator not recorded",
    };
    for (int i = 0; i < REMAINDER_COUNT; i++) {
        struct compare_row row = {
            pairing->rank->rank,
            .name = table_add(&pairing->comparison->texts, text_of(names[i])),
            .where = i == OUTSIDE_OPERATORS ? pairing->outside_where : NO_TEXT,
            .count = 1,
            .timed = true,
            .sides = {pairing->sides[SIDE_A].remainders[i], pairing->sides[SIDE_B].remainders[i]},
        };
        row_judge(&row, true, true);
        if (i == OUTSIDE_OPERATORS || row.sides[SIDE_A].allocated_bytes ||
            row.sides[SIDE_B].allocated_bytes)
            add_row(pairing, &row);
    }
}

bool compare_sequences(struct rank_pairing *pairing)
{
    struct sequences both = {pairing};
    struct map numbers = {0};
    uint32_t *symbols[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) {
        both.sides[side] = side_sequence(&pairing->sides[side], pairing->rank->by);
        symbols[side] = symbols_of(both.sides[side], &numbers);
    }
    uint32_t a_count = both.sides[SIDE_A]->count, b_count = both.sides[SIDE_B]->count;
    uint32_t *partners = xcalloc(a_count, sizeof *partners);
    struct alignment alignment = {symbols[SIDE_A], symbols[SIDE_B], a_count, b_count, partners};
    bool exact = align(&alignment);
    align_polish(&alignment, likeness, &both);

    for (uint32_t a = 0, b = 0; a < a_count || b < b_count;) {
        if (a < a_count && partners[a] == NO_PARTNER)
            add_pair(&both, a++, NO_PARTNER);
        else if (a < a_count && partners[a] == b)
            add_pair(&both, a++, b++);
        else
            add_pair(&both, NO_PARTNER, b++);
    }
    add_remainders(pairing);
    free(partners);
    free(symbols[SIDE_A]);
    free(symbols[SIDE_B]);
    map_free(&numbers);
    return exact;
}
