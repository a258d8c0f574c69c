/* Pairs the items of two sequences in order, as diff pairs lines, in linear space. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_PARTNER UINT32_MAX
#define MAX_LIKENESS 7

struct alignment {
    /* Small numbers, as a table gives them. Only equal symbols are paired. */
    const uint32_t *a, *b;
    uint32_t a_count, b_count; /* below 2^30 */
    uint32_t *partners;        /* the result: for each item of `a`, its index in `b` */
    int64_t budget; /* diagonals and items that align() may look at; 0 for a few seconds' worth */
};

/* Finds as many pairs as there can be. False if that took too long, and it may have fewer. */
bool align(const struct alignment *alignment);
/*
 * The same, but where several alignments are as good, it gives the one that pairs items as early as
 * it can, unless there are thousands of differences.
 */
bool align_forward(const struct alignment *alignment);

/*
 * Beside an unpaired item, an equal neighbour could often be the unpaired one instead. This picks
 * the pairs that are most alike, from 0 to MAX_LIKENESS, and never leaves fewer.
 */
void align_polish(const struct alignment *alignment,
                  unsigned (*likeness)(const void *context, uint32_t a, uint32_t b),
                  const void *context);
