/*
 * How a pipeline stage's work usually falls between its calls. Micro-batches of unequal length
 * stall the other stages even in a step whose work adds up to the usual.
 */
#pragma once

#include "analysis/speed/stages.h"

/* A lap's work before each of its calls, and after the last. Zeroed is empty. */
struct stretches {
    double *ns, total_ns;
    size_t count, capacity;
};

struct rhythm {
    const struct stages *stages;
    struct stretches *sums; /* by stage */
};

/* Reads the ranks again, for the steps that `rows` marks. `stages` must outlive it. */
struct rhythm *rhythm_learn(struct pace *pace, const struct stages *stages, const bool *rows);
/*
 * By how much each stretch of the lap exceeds its usual share of the lap's work. They add up to
 * nothing. Empty for a lap with an unusual number of calls.
 */
void rhythm_excess(const struct rhythm *rhythm, uint32_t member, const struct lap *lap,
                   struct stretches *excess);
/* Accepts NULL. */
void rhythm_free(struct rhythm *rhythm);

static inline bool beat_ends_stretch(const struct beat *beat)
{
    return beat->kind == BEAT_LAP_END || (beat->kind >= BEAT_ISSUE && beat->issued_ns > 0);
}
