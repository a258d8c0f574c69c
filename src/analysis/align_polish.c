/* Aligns small windows around the unpaired items again, by a table of scores. */
#include <stdlib.h>

#include "analysis/align.h"
#include "base/alloc.h"

/* Pairs on either side of a difference that may be chosen anew. */
#define CONTEXT 24
#define MAX_CELLS (1 << 15)
/* One more pair outweighs any likeness of all the others in a window. */
#define PAIR_SCORE (MAX_LIKENESS * 256)

struct polisher {
    const struct alignment *alignment;
    unsigned (*likeness)(const void *context, uint32_t a, uint32_t b);
    const void *context;
    uint32_t *scores;
    size_t capacity;
};

struct place {
    uint32_t a, b;
};

/* Moves past one pair or one unpaired item. Whether it was a pair. */
static bool step(const struct alignment *alignment, struct place *at)
{
    bool a_is_left = at->a < alignment->a_count;
    bool paired = a_is_left && alignment->partners[at->a] == at->b;
    bool removed = a_is_left && alignment->partners[at->a] == NO_PARTNER;
    at->a += paired || removed;
    at->b += !removed;
    return paired;
}

static void realign(struct polisher *polisher, struct place begin, struct place end)
{
    const struct alignment *alignment = polisher->alignment;
    const uint32_t *a = alignment->a + begin.a, *b = alignment->b + begin.b;
    size_t rows = end.a - begin.a, columns = end.b - begin.b, stride = columns + 1;
    ARRAY_RESERVE(polisher->scores, polisher->capacity, (rows + 1) * stride);
    /* The best for all that follows a cell. */
    uint32_t *scores = polisher->scores;
    for (size_t j = 0; j <= columns; j++)
        scores[rows * stride + j] = 0;
    for (size_t i = rows; i-- > 0;) {
        uint32_t *row = scores + i * stride, *below = row + stride;
        row[columns] = 0;
        for (size_t j = columns; j-- > 0;) {
            uint32_t paired = 0;
            if (a[i] == b[j])
                paired = below[j + 1] + PAIR_SCORE +
                         polisher->likeness(polisher->context, begin.a + i, begin.b + j);
            row[j] = MAX(paired, MAX(below[j], row[j + 1]));
        }
    }
    for (size_t i = 0, j = 0; i < rows;) {
        const uint32_t *cell = scores + i * stride + j;
        if (j < columns && a[i] == b[j] &&
            *cell == cell[stride + 1] + PAIR_SCORE +
                         polisher->likeness(polisher->context, begin.a + i, begin.b + j))
            alignment->partners[begin.a + i++] = begin.b + j++;
        else if (j == columns || *cell == cell[stride])
            alignment->partners[begin.a + i++] = NO_PARTNER;
        else
            j++;
    }
}

void align_polish(const struct alignment *alignment,
                  unsigned (*likeness)(const void *context, uint32_t a, uint32_t b),
                  const void *context)
{
    struct polisher polisher = {alignment, likeness, context};
    struct place begin = {0}, at = {0};
    uint32_t pairs_in_a_row = 0;
    bool differs = false;
    for (bool done = !alignment->a_count || !alignment->b_count; !done;) {
        bool paired = step(alignment, &at);
        pairs_in_a_row = paired ? pairs_in_a_row + 1 : 0;
        differs |= !paired;
        done = at.a == alignment->a_count && at.b == alignment->b_count;
        size_t cells = (size_t)(at.a - begin.a + 1) * (at.b - begin.b + 1);
        if (!differs && at.a - begin.a > CONTEXT) {
            begin = (struct place){at.a - CONTEXT, at.b - CONTEXT};
        } else if (differs && (done || pairs_in_a_row == 2 * CONTEXT || cells >= MAX_CELLS)) {
            /* Half of the last pairs are left for the next window. */
            uint32_t left = done ? 0 : pairs_in_a_row / 2;
            struct place end = {at.a - left, at.b - left};
            realign(&polisher, begin, end);
            begin = end;
            differs = false;
        }
    }
    free(polisher.scores);
}
