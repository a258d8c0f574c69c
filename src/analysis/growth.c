#include "analysis/growth.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/median.h"

#define MAX_STAIRS 256
/* These stay, as they tell when a leak began. */
#define FIRST_STAIRS 16
/* Fewer rises are enough when they lie far apart. */
#define SPARSE_RISES_NEEDED 3
#define SPARSE_STEPS_NEEDED 15
/* Sizes that vary can rise a few times by chance, which a count of blocks does not. */
#define REPLACEMENTS_NEEDED 8
#define LEVELLING_OFF 0.4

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
    for (; top->from.bytes > sample.bytes && growth->count > 1; top--, growth->count--) {
        sample.step = top->from.step;
        sample.unseen = top->from.unseen;
    }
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

/* The same without the steps that were summed up, in any of which it may have risen. */
static int64_t seen_gap_before(const struct stair *to)
{
    int64_t unseen = to->from.unseen - to[-1].from.unseen;
    return (to->from.step - to[-1].from.step - unseen) / (to->rises - to[-1].rises);
}

static int64_t usual_gap(const struct stair *lowest, const struct stair *top)
{
    struct median exact = {0}, all = {0};
    for (const struct stair *at = top; at > lowest; at--) {
        median_add(&all, gap_before(at));
        if (at->from.unseen == at[-1].from.unseen)
            median_add(&exact, gap_before(at));
    }
    int64_t usual = median_value(exact.seen ? &exact : &all);
    median_free(&exact);
    median_free(&all);
    return usual;
}

static double slope(const struct stair *from, const struct stair *to)
{
    return (double)(to->from.bytes - from->from.bytes) / (double)(to->from.step - from->from.step);
}

/* Goes back from the top while the rises keep their pace. */
static const struct stair *start_of_climb(const struct growth *growth, int64_t *longest_gap)
{
    const struct stair *lowest = &growth->stairs[1], *top = &growth->stairs[growth->count - 1];
    int64_t usual = usual_gap(lowest, top);
    const struct stair *first = top;
    for (*longest_gap = 0; first > lowest; first--) {
        /* One pause within a long climb, such as an evaluation, does not end it. */
        bool steady_before = first - 3 >= lowest && seen_gap_before(first - 1) <= 4 * usual &&
                             seen_gap_before(first - 2) <= 4 * usual && first - 3 > lowest;
        if (seen_gap_before(first) > 4 * usual && !steady_before)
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

static const struct stair *middle_of(const struct stair *first, const struct stair *top)
{
    const struct stair *middle = first + 1;
    while (middle + 1 < top &&
           middle->from.step - first->from.step < top->from.step - middle->from.step)
        middle++;
    return middle;
}

static double block_slope(const struct stair *from, const struct stair *to)
{
    return (double)(to->from.blocks - from->from.blocks) /
           (double)(to->from.step - from->from.step);
}

enum growth_kind growth_judge(const struct growth *growth, int64_t last_step, struct trend *trend)
{
    if (growth->count <= SPARSE_RISES_NEEDED)
        return GROWTH_NONE;
    int64_t longest_gap;
    const struct stair *top = &growth->stairs[growth->count - 1];
    const struct stair *first = start_of_climb(growth, &longest_gap), *base = first - 1;
    int64_t rises = rises_beyond_earlier_highs(first, top),
            steps = top->from.step - first->from.step;
    if (rises < (steps >= SPARSE_STEPS_NEEDED ? SPARSE_RISES_NEEDED : RISES_NEEDED) ||
        top - first < 2 || last_step - top->from.step > longest_gap + 1)
        return GROWTH_NONE;

    /* The first rise may be something else that the same line keeps. */
    const struct stair *steady = top - first > 2 ? first + 1 : first,
                       *middle = middle_of(steady, top);
    bool adds_blocks =
        top->from.blocks > middle->from.blocks && top->from.blocks - steady->from.blocks >= 2;
    /* A cache that is nearly full gains ever fewer bytes and blocks. */
    if (slope(middle, top) < LEVELLING_OFF * slope(steady, middle) &&
        !(adds_blocks && block_slope(middle, top) >= LEVELLING_OFF * block_slope(steady, middle)))
        return GROWTH_NONE;
    *trend = (struct trend){first->from.step, top->from.step, top->from.bytes - base->from.bytes,
                            top->from.blocks - base->from.blocks, slope(steady, top)};
    if (adds_blocks)
        return GROWTH_LEAK;
    /* One block that is replaced by ever larger ones leaks, unless the work grows with it. */
    int64_t more_work = top->from.work_bytes - steady->from.work_bytes;
    if (more_work >= MAX((top->from.bytes - steady->from.bytes) / 2, 1) ||
        (more_work > 0 && top->from.blocks > 1))
        return GROWTH_WITH_WORK;
    return rises >= REPLACEMENTS_NEEDED ? GROWTH_LEAK : GROWTH_NONE;
}

void growth_free(struct growth *growth)
{
    free(growth->stairs);
    *growth = (struct growth){0};
}
