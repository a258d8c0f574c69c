/* Turns the operators and kernels of a side, as they were read, into a sequence to align. */
#include <stdlib.h>

#include "analysis/compare_side.h"

/* Only blocks have stacks, but one call from Python makes a whole tree of operators. */
static void share_stacks(struct sequence *operators)
{
    struct entry *entries = operators->entries;
    for (size_t i = operators->count; i-- > 0;)
        if (entries[i].parent != NO_ENTRY && entries[entries[i].parent].stack == NO_STACK)
            entries[entries[i].parent].stack = entries[i].stack;
    for (size_t i = 0; i < operators->count; i++)
        if (entries[i].parent != NO_ENTRY && entries[i].stack == NO_STACK)
            entries[i].stack = entries[entries[i].parent].stack;
}

/* An operator with blocks of its own was the innermost when it made them, so it stays. */
static void keep_innermost(struct sequence *operators)
{
    bool *calls = xcalloc(operators->count, sizeof *calls);
    for (size_t i = 0; i < operators->count; i++)
        if (operators->entries[i].parent != NO_ENTRY)
            calls[operators->entries[i].parent] = true;
    size_t kept = 0;
    for (size_t i = 0; i < operators->count; i++)
        if (!calls[i] || operators->entries[i].allocated_bytes)
            operators->entries[kept++] = operators->entries[i];
    operators->count = kept;
    free(calls);
}

/* A block goes to the first kernel of the nearest operator around it that has one. */
static void hand_blocks_to_kernels(struct side_reading *side)
{
    const struct entry *operators = side->operators.entries;
    struct entry **heirs = xcalloc(side->operators.count, sizeof *heirs);
    for (size_t i = 0; i < side->kernels.count; i++) {
        struct entry *kernel = &side->kernels.entries[i];
        if (kernel->parent == NO_ENTRY)
            continue;
        const struct entry *launcher = &operators[kernel->parent];
        kernel->within = launcher->within == NO_TEXT ? launcher->name : launcher->within;
        kernel->shapes = launcher->shapes;
        kernel->stack = launcher->stack;
        for (uint32_t at = kernel->parent; at != NO_ENTRY && !heirs[at]; at = operators[at].parent)
            heirs[at] = kernel;
    }
    for (size_t i = 0; i < side->operators.count; i++) {
        const struct entry *from = &operators[i];
        if (!heirs[i] && from->parent != NO_ENTRY)
            heirs[i] = heirs[from->parent];
        struct entry *to = heirs[i];
        if (to) {
            to->allocated_bytes = saturating_add(to->allocated_bytes, from->allocated_bytes);
            to->kept_bytes = saturating_add(to->kept_bytes, from->kept_bytes);
        } else {
            amounts_add(&side->remainders[WITHOUT_KERNEL],
                        (struct amounts){from->allocated_bytes, from->kept_bytes});
        }
    }
    free(heirs);
}

/* How threads or streams interleave is chance, and no difference between two runs. */
static void sort_by_lane(struct sequence *sequence)
{
    uint32_t last_lane = 0;
    for (size_t i = 0; i < sequence->count; i++)
        last_lane = MAX(last_lane, sequence->entries[i].lane);
    if (!last_lane)
        return;
    size_t *starts = xcalloc((size_t)last_lane + 2, sizeof *starts);
    for (size_t i = 0; i < sequence->count; i++)
        starts[sequence->entries[i].lane + 1]++;
    for (uint32_t lane = 0; lane < last_lane; lane++)
        starts[lane + 1] += starts[lane];
    struct entry *sorted = xcalloc(sequence->count, sizeof *sorted);
    for (size_t i = 0; i < sequence->count; i++)
        sorted[starts[sequence->entries[i].lane]++] = sequence->entries[i];
    free(starts);
    free(sequence->entries);
    *sequence = (struct sequence){sorted, sequence->count, sequence->count};
}

const struct sequence *side_sequence(struct side_reading *side, enum compare_by by)
{
    struct sequence *sequence = side->with_kernels ? &side->kernels : &side->operators;
    share_stacks(&side->operators);
    if (side->with_kernels)
        hand_blocks_to_kernels(side);
    else if (by == BY_KERNEL)
        keep_innermost(sequence);
    sort_by_lane(sequence);

    /* Lanes that run side by side may have more time than the step. */
    int64_t left_ns = side->totals.ns;
    for (size_t i = 0; i < sequence->count; i++)
        left_ns = MAX(left_ns - sequence->entries[i].ns, 0);
    side->remainders[OUTSIDE_OPERATORS].ns = left_ns;
    return sequence;
}
