/* One side of a comparison: what one process did in one step, by operator and by stack. */
#pragma once

#include "analysis/compare.h"
#include "model/stacks.h"

#define NO_ENTRY UINT32_MAX

/* An operator or a kernel. Texts are indexes in the comparison's. */
struct entry {
    uint32_t name, within, shapes; /* `within` names the outermost operator around it */
    uint32_t stack;                /* of its largest block, else of a relative's */
    uint32_t parent;               /* the operator that called or launched it, until sorted */
    uint32_t lane;                 /* its thread or stream, numbered as they come */
    int64_t allocated_bytes, kept_bytes, ns;
};

struct sequence {
    struct entry *entries;
    size_t count, capacity;
};

/* What belongs to no entry. */
enum remainder { OUTSIDE_OPERATORS, WITHOUT_KERNEL, NOT_RECORDED, REMAINDER_COUNT };

struct stack_use {
    struct amounts amounts;
    int64_t outside_bytes; /* allocated outside operators */
    uint32_t where;
    bool has_unfoldable; /* it allocated large blocks, or on a device */
};

struct side_reading {
    /* What to read. */
    int64_t step;
    enum pool pool;
    bool detailed, with_kernels;

    struct sequence operators, kernels;
    struct amounts totals, remainders[REMAINDER_COUNT];
    struct stacks stacks;
    struct stack_use *uses; /* by stack */
    size_t use_capacity;
    bool has_folded; /* see model/small_totals.h */
};

void side_read(struct side_reading *side, struct source *source, const struct process *process,
               struct table *texts);
void side_free(struct side_reading *side);

/* Gives the sequence to align, lane after lane, and moves all else to the remainders. */
const struct sequence *side_sequence(struct side_reading *side, enum compare_by by);

static inline struct amounts entry_amounts(const struct entry *entry)
{
    return (struct amounts){entry->allocated_bytes, entry->kept_bytes, entry->ns};
}
