/* Myers, "An O(ND) difference algorithm and its variations": the search from both ends. */
#include "analysis/align.h"

#include <stdlib.h>

#include "base/alloc.h"

/* Diagonals and items looked at: a few seconds. A search may use half of what is left. */
#define WORK_BUDGET 800000000
/* Any search may go this deep, which keeps the work beyond the budget linear. */
#define FREE_EDITS 128
#define UNREACHED (-1)

/* The items whose symbol the other sequence has too. No other can be paired. */
struct shared_items {
    uint32_t *symbols, *indexes;
    int32_t count;
};

struct box {
    int32_t a_begin, a_end, b_begin, b_end;
};

struct point {
    int32_t a, b;
};

/* A search from one corner of a box, in coordinates that count from that corner. */
struct front {
    const uint32_t *a, *b;
    int32_t direction, width, height;
    int32_t *reach;    /* how far in `a` it got on each diagonal, which is a - b */
    int32_t low, high; /* every second diagonal between them is current */
};

struct aligner {
    struct shared_items a, b;
    uint32_t *partners;
    int32_t *forward, *backward;
    int64_t budget;
    bool exact;
};

static struct shared_items find_shared(const uint32_t *symbols, uint32_t count,
                                       const uint32_t *others, uint32_t other_count)
{
    bool *present = NULL;
    size_t capacity = 0;
    for (uint32_t i = 0; i < other_count; i++) {
        ARRAY_RESERVE(present, capacity, (size_t)others[i] + 1);
        present[others[i]] = true;
    }
    struct shared_items items = {xcalloc(count, sizeof(uint32_t)),
                                 xcalloc(count, sizeof(uint32_t))};
    for (uint32_t i = 0; i < count; i++) {
        if (symbols[i] < capacity && present[symbols[i]]) {
            items.symbols[items.count] = symbols[i];
            items.indexes[items.count++] = i;
        }
    }
    free(present);
    return items;
}

/* Allows one more edit, and gives the work that it took. */
static int64_t advance(struct front *front)
{
    const uint32_t *a = front->a, *b = front->b;
    const int64_t direction = front->direction;
    const int32_t width = front->width, height = front->height;
    int32_t *reach = front->reach;
    if (front->low > -height)
        reach[--front->low - 1] = UNREACHED;
    else
        front->low++;
    if (front->high < width)
        reach[++front->high + 1] = UNREACHED;
    else
        front->high--;

    int64_t work = 0;
    for (int32_t k = front->low, high = front->high; k <= high; k += 2) {
        int32_t end = MIN(width, height + k), from = MAX(reach[k - 1] + 1, reach[k + 1]);
        int32_t at = from = MIN(from, end);
        while (at < end && a[at * direction] == b[(at - k) * direction])
            at++;
        reach[k] = at;
        work += 1 + at - from;
    }
    return work;
}

static bool fronts_meet(const struct front *front, const struct front *other, int32_t *diagonal)
{
    int32_t skew = front->width - front->height;
    if ((front->low + other->low - skew) % 2)
        return false;
    int32_t high = MIN(front->high, skew - other->low);
    for (int32_t k = MAX(front->low, skew - other->high); k <= high; k += 2) {
        if (front->reach[k] + other->reach[skew - k] >= front->width) {
            *diagonal = k;
            return true;
        }
    }
    return false;
}

static int32_t furthest_diagonal(const struct front *front)
{
    int32_t best = front->low;
    for (int32_t k = front->low; k <= front->high; k += 2)
        if (2 * front->reach[k] - k > 2 * front->reach[best] - best)
            best = k;
    return best;
}

static struct point point_on(const struct front *front, int32_t diagonal, struct box box)
{
    int32_t a = front->reach[diagonal], b = a - diagonal;
    return front->direction > 0 ? (struct point){box.a_begin + a, box.b_begin + b}
                                : (struct point){box.a_end - a, box.b_end - b};
}

/* A point on a shortest path through a box whose first items differ, as do its last. */
static struct point find_middle(struct aligner *aligner, struct box box)
{
    const uint32_t *a = aligner->a.symbols, *b = aligner->b.symbols;
    int32_t width = box.a_end - box.a_begin, height = box.b_end - box.b_begin;
    struct front fronts[] = {
        {a + box.a_begin, b + box.b_begin, 1, width, height, aligner->forward + height + 1},
        {a + box.a_end - 1, b + box.b_end - 1, -1, width, height, aligner->backward + height + 1},
    };
    fronts[0].reach[0] = fronts[1].reach[0] = 0;
    int64_t reserve = aligner->budget / 2;
    for (int32_t edits = 0; edits < FREE_EDITS || aligner->budget > MAX(reserve, 0); edits++) {
        for (size_t i = 0; i < COUNT_OF(fronts); i++) {
            int32_t diagonal;
            aligner->budget -= advance(&fronts[i]);
            if (fronts_meet(&fronts[i], &fronts[1 - i], &diagonal))
                return point_on(&fronts[i], diagonal, box);
        }
    }
    aligner->exact = false;
    return point_on(&fronts[0], furthest_diagonal(&fronts[0]), box);
}

/* Pairs what is equal at either end. False if that leaves nothing to pair. */
static bool trim(const struct aligner *aligner, struct box *box)
{
    const struct shared_items *a = &aligner->a, *b = &aligner->b;
    while (box->a_begin < box->a_end && box->b_begin < box->b_end) {
        if (a->symbols[box->a_begin] == b->symbols[box->b_begin])
            aligner->partners[a->indexes[box->a_begin++]] = b->indexes[box->b_begin++];
        else if (a->symbols[box->a_end - 1] == b->symbols[box->b_end - 1])
            aligner->partners[a->indexes[--box->a_end]] = b->indexes[--box->b_end];
        else
            return true;
    }
    return false;
}

/* Only the first part recurses. It has half the edits, so the depth is logarithmic. */
static void solve(struct aligner *aligner, struct box box)
{
    while (trim(aligner, &box)) {
        struct point middle = find_middle(aligner, box);
        solve(aligner, (struct box){box.a_begin, middle.a, box.b_begin, middle.b});
        box.a_begin = middle.a;
        box.b_begin = middle.b;
    }
}

bool align(const struct alignment *alignment)
{
    const uint32_t a_count = alignment->a_count, b_count = alignment->b_count;
    size_t diagonals = (size_t)a_count + b_count + 3;
    struct aligner aligner = {
        .a = find_shared(alignment->a, a_count, alignment->b, b_count),
        .b = find_shared(alignment->b, b_count, alignment->a, a_count),
        .partners = alignment->partners,
        .forward = xcalloc(diagonals, sizeof(int32_t)),
        .backward = xcalloc(diagonals, sizeof(int32_t)),
        .budget = alignment->budget ? alignment->budget : WORK_BUDGET,
        .exact = true,
    };
    for (uint32_t i = 0; i < a_count; i++)
        aligner.partners[i] = NO_PARTNER;
    solve(&aligner, (struct box){0, aligner.a.count, 0, aligner.b.count});
    free(aligner.a.symbols);
    free(aligner.a.indexes);
    free(aligner.b.symbols);
    free(aligner.b.indexes);
    free(aligner.forward);
    free(aligner.backward);
    return aligner.exact;
}
