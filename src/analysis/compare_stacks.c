/* Pairs the stacks of two sides by their text, as each process numbers them in its own way. */
#include <stdlib.h>

#include "analysis/align.h"
#include "analysis/compare_rows.h"
#include "base/map.h"
#include "model/small_totals.h"

/* What two stacks must share to be paired. */
enum trait {
    FRAMES = 1,
    FUNCTIONS = 2, /* these outlast an edit that moves lines, and a move to another directory */
    BLAMED_LINE = 4,
    BYTES = 8,
};

/* Each round pairs what the earlier ones left. The second plan is for edited sources. */
#define ROUNDS 5
static const unsigned plans[][ROUNDS] = {
    {FRAMES, BLAMED_LINE | BYTES, BLAMED_LINE, FUNCTIONS | BYTES},
    {FRAMES | BYTES, FUNCTIONS | BYTES, FRAMES, BLAMED_LINE | BYTES, BLAMED_LINE},
};

struct used_stack {
    uint64_t frames, functions; /* hashes */
    uint32_t name, partner;
    const struct stack_use *use;
};

struct stack_list {
    struct used_stack *stacks;
    uint32_t count;
};

static uint64_t mix(uint64_t hash, uint64_t more)
{
    const uint64_t both[] = {hash, more};
    return text_hash((struct text){(const char *)both, sizeof both});
}

static struct used_stack describe(const struct side_reading *side, uint32_t stack,
                                  struct table *texts)
{
    struct used_stack used = {.use = &side->uses[stack]};
    struct buffer name = {0};
    for (struct frame frame; stacks_frame(&side->stacks, stack, &frame); stack = frame.caller) {
        if (!name.size)
            buffer_add(&name, frame.function.data, frame.function.size);
        uint64_t function = text_hash(frame.function);
        used.functions = mix(used.functions, function);
        used.frames = mix(mix(used.frames, function), mix(text_hash(frame.file), frame.line));
    }
    used.name = table_add(texts, name.size ? buffer_text(&name) : text_of("(no stack)"));
    buffer_free(&name);
    return used;
}

static struct stack_list list_stacks(const struct side_reading *side, struct table *texts)
{
    struct stack_list list = {xcalloc(side->use_capacity, sizeof *list.stacks)};
    for (uint32_t stack = 0; stack < side->use_capacity; stack++) {
        const struct stack_use *use = &side->uses[stack];
        if (use->amounts.allocated_bytes || use->amounts.kept_bytes || use->amounts.live_bytes ||
            use->amounts.peak_bytes)
            list.stacks[list.count++] = describe(side, stack, texts);
    }
    return list;
}

static uint64_t key_of(const struct used_stack *stack, unsigned traits)
{
    const struct amounts *amounts = &stack->use->amounts;
    uint64_t key = traits & FRAMES      ? stack->frames
                   : traits & FUNCTIONS ? stack->functions
                                        : stack->use->where;
    return traits & BYTES ? mix(mix(key, amounts->allocated_bytes), amounts->live_bytes) : key;
}

static void pair_round(struct stack_list *a, struct stack_list *b, unsigned traits)
{
    /* Those of B that wait under one key are a chain, with indexes counted from 1. */
    struct map first = {0};
    uint32_t *next = xcalloc(b->count, sizeof *next);
    for (uint32_t j = b->count; j-- > 0;) {
        if (b->stacks[j].partner != NO_PARTNER)
            continue;
        uint64_t *head = map_at(&first, key_of(&b->stacks[j], traits));
        next[j] = (uint32_t)*head;
        *head = j + 1;
    }
    for (uint32_t i = 0; i < a->count; i++) {
        uint64_t *head = map_find(&first, key_of(&a->stacks[i], traits));
        if (a->stacks[i].partner != NO_PARTNER || !head || !*head)
            continue;
        uint32_t j = (uint32_t)*head - 1;
        a->stacks[i].partner = j;
        b->stacks[j].partner = i;
        *head = next[j];
    }
    free(next);
    map_free(&first);
}

/* Gives a score: the number of pairs, and after that of those with equal bytes. */
static uint64_t follow_plan(struct stack_list lists[SIDE_COUNT], const unsigned *plan)
{
    struct stack_list *a = &lists[SIDE_A], *b = &lists[SIDE_B];
    for (int side = 0; side < SIDE_COUNT; side++)
        for (uint32_t i = 0; i < lists[side].count; i++)
            lists[side].stacks[i].partner = NO_PARTNER;
    for (size_t round = 0; round < ROUNDS && plan[round]; round++)
        pair_round(a, b, plan[round]);
    uint64_t score = 0;
    for (uint32_t i = 0; i < a->count; i++) {
        const struct used_stack *stack = &a->stacks[i];
        if (stack->partner != NO_PARTNER)
            score += MAX_STACKS + (stack->use->amounts.allocated_bytes ==
                                   b->stacks[stack->partner].use->amounts.allocated_bytes);
    }
    return score;
}

static void add_pair(struct rank_pairing *pairing, const struct used_stack *a,
                     const struct used_stack *b, int64_t *most_outside)
{
    static const struct stack_use unused;
    const struct stack_use *a_use = a ? a->use : &unused, *b_use = b ? b->use : &unused;
    struct compare_row row = {
        pairing->rank->rank,
        CHANGE_CHANGED,
        .where = (b ? b_use : a_use)->where,
        .count = 1,
        .sides = {a_use->amounts, b_use->amounts},
    };
    row_list_merge(&pairing->comparison->lines, &row);
    if (llabs(b_use->outside_bytes - a_use->outside_bytes) > *most_outside) {
        *most_outside = llabs(b_use->outside_bytes - a_use->outside_bytes);
        pairing->outside_where = row.where;
    }
    if (pairing->rank->by != BY_STACK)
        return;
    /* Rows are about what the step did. The lines tell of older blocks and of the peak. */
    for (int side = 0; side < SIDE_COUNT; side++)
        row.sides[side].live_bytes = row.sides[side].peak_bytes = 0;
    bool in_a = a && (row.sides[SIDE_A].allocated_bytes > 0 || row.sides[SIDE_A].kept_bytes > 0);
    bool in_b = b && (row.sides[SIDE_B].allocated_bytes > 0 || row.sides[SIDE_B].kept_bytes > 0);
    if (!in_a && !in_b)
        return;
    row.name = (in_b ? b : a)->name;
    row_judge(&row, in_a, in_b);
    pairing->rank->entries[row.change]++;
    (pairing->in_sequence ? row_list_append : row_list_merge)(&pairing->comparison->rows, &row);
}

static bool could_be_folded(const struct stack_use *use, uint32_t label)
{
    return use->where == label || (use->amounts.allocated_bytes && !use->has_unfoldable);
}

/* Where small tensors differ only in which of them the job folded, one pair stands for all. */
static void pair_small_tensors(struct rank_pairing *pairing, struct stack_list lists[SIDE_COUNT])
{
    uint32_t label = table_add(&pairing->comparison->texts, text_of(SMALL_BLOCKS_LABEL));
    struct stack_use sums[SIDE_COUNT] = {{.where = label}, {.where = label}};
    for (int side = 0; side < SIDE_COUNT; side++)
        for (uint32_t i = 0; i < lists[side].count; i++)
            if (could_be_folded(lists[side].stacks[i].use, label))
                amounts_add(&sums[side].amounts, lists[side].stacks[i].use->amounts);
    if (sums[SIDE_A].amounts.allocated_bytes != sums[SIDE_B].amounts.allocated_bytes ||
        sums[SIDE_A].amounts.live_bytes != sums[SIDE_B].amounts.live_bytes)
        return;
    for (struct stack_list *list = lists; list < lists + SIDE_COUNT; list++) {
        uint32_t left = 0;
        for (uint32_t i = 0; i < list->count; i++)
            if (!could_be_folded(list->stacks[i].use, label))
                list->stacks[left++] = list->stacks[i];
        list->count = left;
    }
    int64_t most_outside = 0;
    add_pair(pairing, &(struct used_stack){.name = label, .use = &sums[SIDE_A]},
             &(struct used_stack){.name = label, .use = &sums[SIDE_B]}, &most_outside);
}

void compare_stacks(struct rank_pairing *pairing)
{
    struct stack_list lists[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++)
        lists[side] = list_stacks(&pairing->sides[side], &pairing->comparison->texts);
    if (pairing->sides[SIDE_A].has_folded || pairing->sides[SIDE_B].has_folded)
        pair_small_tensors(pairing, lists);
    uint64_t unedited = follow_plan(lists, plans[0]);
    if (follow_plan(lists, plans[1]) <= unedited)
        follow_plan(lists, plans[0]);

    const struct stack_list *a = &lists[SIDE_A], *b = &lists[SIDE_B];
    int64_t most_outside = 0;
    for (uint32_t i = 0; i < a->count; i++)
        if (a->stacks[i].partner == NO_PARTNER)
            add_pair(pairing, &a->stacks[i], NULL, &most_outside);
    for (uint32_t j = 0; j < b->count; j++) {
        uint32_t i = b->stacks[j].partner;
        add_pair(pairing, i == NO_PARTNER ? NULL : &a->stacks[i], &b->stacks[j], &most_outside);
    }
    free(lists[SIDE_A].stacks);
    free(lists[SIDE_B].stacks);
}
