#include "analysis/growth.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/median.h"

#define MAX_STAIRS 256
/* These stay, as they tell when a leak began. */
#define FIRST_STAIRS 16
#define RISES_NEEDED 5
/* Fewer rises are enough when they lie far apart. */
#define SPARSE_RISES_NEEDED 3
#define SPARSE_STEPS_NEEDED 15

static void thin_out(struct growth *growth)
{
    size_t kept = FIRST_STAIRS;
    for (size_t i = FIRST_STAIRS; i < growth->count; i++)
        if (i % 2 || i >= MAX_STAIRS * 3 / 4)
            growth->stairs[kept++] = growth->stairs[i];
    growth->count = kept;
}

void growth_add(struct growth *growth, struct growth_sample sample)
{
    if (growth->count == MAX_STAIRS)
        thin_out(growth);
    ARRAY_RESERVE(growth->stairs, growth->capacity, growth->count + 2);
    growth->count = MAX(growth->count, 1); /* the ground, at no bytes */
    growth->highest = MAX(growth->highest, sample.bytes);
    struct stair *top = &growth->stairs[growth->count - 1];
    for (; top->from.bytes > sample.bytes && growth->count > 1; top--, growth->count--)
        sample.step = top->from.step;
    if (top->from.bytes < sample.bytes) {
        top[1] = (struct stair){sample, top->rises + 1};
        growth->count++;
        top++;
    }
    top->highest = growth->highest;
}

/* Steps for each rise, up to the stair `to`. */
static int64_t gap_before(const struct stair *to)
{
    return (to->from.step - to[-1].from.step) / (to->rises - to[-1].rises);
}

static double slope(const struct stair *from, const struct stair *to)
{
    return (double)(to->from.bytes - from->from.bytes) / (double)(to->from.step - from->from.step);
}

/* Goes back from the top while the rises keep their pace. */
static const struct stair *start_of_climb(const struct growth *growth, int64_t *longest_gap)
{
    const struct stair *lowest = &growth->stairs[1], *top = &growth->stairs[growth->count - 1];
    struct median gaps = {0};
    for (const struct stair *at = top; at > lowest; at--)
        median_add(&gaps, gap_before(at));
    int64_t usual = median_value(&gaps);
    median_free(&gaps);

    const struct stair *first = top;
    for (*longest_gap = 0; first > lowest; first--) {
        /* One pause within a long climb, such as an evaluation, does not end it. */
        bool steady_before = first - 3 >= lowest && gap_before(first - 1) <= 4 * usual &&
                             gap_before(first - 2) <= 4 * usual && first - 3 > lowest;
        if (gap_before(first) > 4 * usual && !steady_before)
            break;
        *longest_gap = MAX(*longest_gap, MIN(gap_before(first), 4 * usual));
    }
    return first;
}

/* What was let go before, such as a list that is emptied each epoch, may be let go again. */
static int64_t rises_beyond_earlier_highs(const struct stair *first, const struct stair *top)
{
    const struct stair *base = first - 1;
    int64_t given_back = MAX(base->highest - base->from.bytes, 0);
    for (const struct stair *at = first; at < top; at++)
        given_back = MAX(given_back, at->highest - at->from.bytes);
    const struct stair *at = base;
    while (at < top && (at[1].from.bytes - base->from.bytes) / 2 < given_back)
        at++;
    return top->rises - at->rises;
}

/* A cache that is nearly full gains ever less. */
static bool is_levelling_off(const struct stair *first, const struct stair *top)
{
    const struct stair *middle = first + 1;
    while (middle + 1 < top &&
           middle->from.step - first->from.step < top->from.step - middle->from.step)
        middle++;
    return slope(middle, top) < 0.4 * slope(first, middle);
}

bool growth_find_leak(const struct growth *growth, int64_t last_step, struct trend *trend)
{
    if (growth->count <= SPARSE_RISES_NEEDED)
        return false;
    int64_t longest_gap;
    const struct stair *top = &growth->stairs[growth->count - 1];
    const struct stair *first = start_of_climb(growth, &longest_gap), *base = first - 1;
    int64_t rises = rises_beyond_earlier_highs(first, top),
            steps = top->from.step - first->from.step;
    if (rises < (steps >= SPARSE_STEPS_NEEDED ? SPARSE_RISES_NEEDED : RISES_NEEDED) ||
        top - first < 2 || last_step - top->from.step > longest_gap + 1)
        return false;

    /* The first rise may be something else that the same line keeps. */
    const struct stair *steady = top - first > 2 ? first + 1 : first;
    if (is_levelling_off(steady, top))
        return false;
    /* Ever larger blocks in the same number, from ever more work: longer inputs, or a KV cache. */
    if (top->from.blocks - steady->from.blocks < 2 &&
        top->from.work_bytes - steady->from.work_bytes >=
            (top->from.bytes - steady->from.bytes) / 2)
        return false;
    *trend = (struct trend){first->from.step, top->from.step, top->from.bytes - base->from.bytes,
                            top->from.blocks - base->from.blocks, slope(steady, top)};
    return true;
}

void growth_free(struct growth *growth)
{
    free(growth->stairs);
    *growth = (struct growth){0};
}
