/* Myers's plain search, from the start alone. It keeps every front, to walk back through them. */
#include <stdlib.h>

#include "analysis/align.h"
#include "base/alloc.h"

/* The fronts then take 32 MB. */
#define MAX_EDITS 4096
#define WORK_BUDGET 400000000

/* Front `edits` has an entry for each diagonal -edits, -edits + 2, ... edits. */
static int32_t *front_at(int32_t *fronts, int32_t edits)
{
    return fronts + (size_t)edits * (size_t)(edits + 1) / 2;
}

/* Whether the best way to entry `i` leaves an item of `b` unpaired, and not one of `a`. */
static bool comes_by_b(const int32_t *before, int32_t edits, int32_t i)
{
    return i == 0 || (i != edits && before[i - 1] < before[i]);
}

static int32_t start_of(int32_t *fronts, int32_t edits, int32_t i)
{
    if (!edits)
        return 0;
    const int32_t *before = front_at(fronts, edits - 1);
    return comes_by_b(before, edits, i) ? before[i] : before[i - 1] + 1;
}

static void walk_back(const struct alignment *alignment, int32_t *fronts, int32_t edits, int32_t i)
{
    for (uint32_t at = 0; at < alignment->a_count; at++)
        alignment->partners[at] = NO_PARTNER;
    for (; edits >= 0; edits--) {
        for (int32_t at = start_of(fronts, edits, i); at < front_at(fronts, edits)[i]; at++)
            alignment->partners[at] = (uint32_t)(at - (2 * i - edits));
        if (edits && !comes_by_b(front_at(fronts, edits - 1), edits, i))
            i--;
    }
}

bool align_forward(const struct alignment *alignment)
{
    const int32_t width = (int32_t)alignment->a_count, height = (int32_t)alignment->b_count;
    int32_t *fronts = NULL;
    size_t capacity = 0;
    int64_t work = 0;
    for (int32_t edits = 0; edits < MAX_EDITS && work < WORK_BUDGET; edits++) {
        ARRAY_RESERVE(fronts, capacity, (size_t)(edits + 1) * (size_t)(edits + 2) / 2);
        for (int32_t i = 0; i <= edits; i++) {
            int32_t diagonal = 2 * i - edits, at = start_of(fronts, edits, i);
            for (; at < width && at - diagonal < height &&
                   alignment->a[at] == alignment->b[at - diagonal];
                 at++)
                work++;
            front_at(fronts, edits)[i] = at;
            if (at >= width && at - diagonal >= height) {
                walk_back(alignment, fronts, edits, i);
                free(fronts);
                return true;
            }
        }
    }
    free(fronts);
    return align(alignment);
}
