#include "analysis/packed_operators.h"

#include <stdlib.h>

struct head {
    struct piece_seams seams;
    bool has_steps, assumed_earlier_steps, needs_earlier_sums;
};

struct packed_tally {
    uint32_t index;
    const char *kind;
    struct operator_totals counted, stepless;
};

static void put_bytes(struct buffer *out, const void *bytes, size_t size)
{
    buffer_add_text(out, (struct text){bytes, size});
}

static void put_set(struct buffer *out, const struct number_set *set)
{
    put_bytes(out, set->ranges, set->count * sizeof *set->ranges);
}

/* False at the end. */
static bool scan_item(struct scanner *in, void *item, size_t size)
{
    if ((size_t)(in->end - in->at) < size)
        return false;
    memcpy(item, in->at, size);
    in->at += size;
    return true;
}

static void add_set(struct number_set *set, struct text packed)
{
    struct number_set more = {xcalloc(1, packed.size), packed.size / sizeof *more.ranges};
    memcpy(more.ranges, packed.data, packed.size);
    number_set_add_all(set, &more);
    number_set_free(&more);
}

void operators_pack(const struct operator_pass *pass, struct piece_seams seams, struct buffer *out)
{
    struct head head = {seams, pass->steps.count > 0, pass->assumed_earlier_steps,
                        pass->needs_earlier_sums || pass->names->count >= MAX_OPERATOR_NAMES};
    buffer_add(out, &head, sizeof head);
    if (head.needs_earlier_sums)
        return;
    buffer_add_text(out, buffer_text(&pass->names->bytes));
    put_bytes(out, pass->crossing, pass->crossing_count * sizeof *pass->crossing);
    put_set(out, &pass->steps);
    for (size_t i = 0; i < REMARK_COUNT; i++)
        put_set(out, &pass->remarks->steps[i]);
    put_set(out, &pass->remarks->open.ranks);
    buffer_add_text(out, buffer_text(&pass->remarks->open.names.bytes));
    for (uint32_t i = 0; i < pass->tally_capacity; i++) {
        const struct tally *tally = &pass->tallies[i];
        if (tally->kind)
            buffer_add(out, &(struct packed_tally){i, tally->kind, tally->counted, tally->stepless},
                       sizeof(struct packed_tally));
    }
}

bool piece_chain_add(struct piece_chain *chain, struct text packed)
{
    struct scanner in = scanner_over(packed);
    struct head head;
    if (!scan_item(&in, &head, sizeof head) || !head.seams.has_begun ||
        head.seams.begin != chain->last.end || head.needs_earlier_sums ||
        (head.assumed_earlier_steps && !chain->has_steps))
        return false;
    chain->last = head.seams;
    chain->has_steps |= head.has_steps;
    for (struct scanner names = scanner_over(scan_text(&in)); !scanner_done(&names);) {
        struct text name = scan_text(&names);
        if (table_find(chain->names, name) == TABLE_MISSING)
            table_add(&chain->new_names, name);
    }
    return chain->names->count + chain->new_names.count < MAX_OPERATOR_NAMES;
}

/* Gives the number that each has there, for the caller to free. */
static uint32_t *add_names(struct table *table, struct text packed)
{
    uint32_t *numbers = xcalloc(packed.size, sizeof *numbers), *next = numbers;
    for (struct scanner in = scanner_over(packed); !scanner_done(&in);)
        *next++ = table_add(table, scan_text(&in));
    return numbers;
}

static uint32_t renumber(const uint32_t *names, uint32_t tally)
{
    return names[tally / OPERATOR_SIDE_COUNT] * OPERATOR_SIDE_COUNT + tally % OPERATOR_SIDE_COUNT;
}

void operators_add_packed(struct operator_pass *pass, struct text packed)
{
    struct scanner in = scanner_over(packed);
    scan_item(&in, &(struct head){0}, sizeof(struct head));
    uint32_t *names = add_names(pass->names, scan_text(&in));
    struct scanner calls = scanner_over(scan_text(&in));
    for (struct crossing_call crossing; scan_item(&calls, &crossing, sizeof crossing);) {
        crossing.call.tally = renumber(names, crossing.call.tally);
        operator_pass_take_crossing(pass, crossing);
    }
    add_set(&pass->steps, scan_text(&in));
    for (size_t i = 0; i < REMARK_COUNT; i++)
        add_set(&pass->remarks->steps[i], scan_text(&in));
    add_set(&pass->remarks->open.ranks, scan_text(&in));
    free(add_names(&pass->remarks->open.names, scan_text(&in)));
    for (struct packed_tally more; scan_item(&in, &more, sizeof more);) {
        struct tally *tally = operator_pass_tally(pass, renumber(names, more.index));
        tally->kind = more.kind;
        operator_totals_add(&tally->counted, more.counted);
        operator_totals_add(&tally->stepless, more.stepless);
    }
    free(names);
}
