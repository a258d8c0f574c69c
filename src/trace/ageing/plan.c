#include "trace/ageing/plan.h"

#include <stdlib.h>

#include "base/alloc.h"

/* They tell a leak from warm-up. */
#define FIRST_STEPS 8
/* Any step that a reader would call a stall is this much longer than usual. */
#define LONG_STEP_NS (3 * NS_PER_SECOND)
#define FEWEST_LONG_STEPS 8
#define MOST_LONG_STEPS 4096
#define MAX_POOLS 256

struct step_size {
    int64_t step, size;
};

struct survey {
    struct plan *plan;
    int64_t long_ns, steps, ns, failure_step;
    struct step_size *longest;
    size_t long_count, long_capacity;
    struct pool_peak {
        struct pool_id id;
        struct step_size highest;
    } pools[MAX_POOLS];
    size_t pool_count;
};

bool plan_samples(int64_t number, int64_t stride)
{
    uint64_t rest = (uint64_t)number;
    for (; stride > 1; stride /= 2, rest /= 2) {
        uint64_t mixed = (rest / 2 + 1) * 0x9e3779b97f4a7c15U;
        mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93U;
        if (rest % 2 != mixed >> 63)
            return false;
    }
    return true;
}

bool plan_keeps_whole(const struct plan *plan, int64_t step)
{
    return plan_samples(step, plan->stride) || map_find(&plan->notable, (uint64_t)step);
}

static void keep(struct plan *plan, int64_t step)
{
    map_at(&plan->notable, (uint64_t)step);
}

static int by_falling_size(const void *left, const void *right)
{
    const struct step_size *a = left, *b = right;
    return (a->size < b->size) - (a->size > b->size);
}

static void keep_longest(struct survey *survey, size_t count)
{
    if (survey->long_count)
        qsort(survey->longest, survey->long_count, sizeof *survey->longest, by_falling_size);
    survey->long_count = MIN(survey->long_count, count);
}

static void take_step(struct survey *survey, const struct event *event)
{
    int64_t ns = event->time_ns - event->summary.begin_ns;
    survey->steps = saturating_add(survey->steps, event->summary.count);
    survey->ns = saturating_add(survey->ns, ns);
    if (event->summary.count > 1 || ns < survey->long_ns)
        return;
    if (survey->long_count == 2 * (size_t)MOST_LONG_STEPS)
        keep_longest(survey, MOST_LONG_STEPS);
    ARRAY_RESERVE(survey->longest, survey->long_capacity, survey->long_count + 1);
    survey->longest[survey->long_count++] = (struct step_size){event->step, ns};
}

static void take_pool(struct survey *survey, const struct event *event)
{
    struct pool_peak *pool = survey->pools, *end = pool + survey->pool_count;
    while (pool < end && !pool_id_equal(pool->id, event->pool.id))
        pool++;
    if (pool == survey->pools + MAX_POOLS)
        return;
    survey->pool_count += pool == end;
    if (pool == end || event->pool.peak_bytes > pool->highest.size)
        *pool = (struct pool_peak){event->pool.id, {event->step, event->pool.peak_bytes}};
}

/* With their neighbours, as other ranks may feel a stall a step earlier or later. */
static void keep_stalls(struct survey *survey)
{
    keep_longest(survey, (size_t)MAX(survey->steps / survey->plan->stride / 8, FEWEST_LONG_STEPS));
    int64_t other_ns = survey->ns, others = survey->steps;
    for (size_t i = 0; i < survey->long_count && others > 1; i++, others--)
        other_ns -= survey->longest[i].size;
    for (size_t i = 0; i < survey->long_count; i++)
        for (int near = -1; near <= 1 && survey->longest[i].size / 2 >= other_ns / others; near++)
            keep(survey->plan, survey->longest[i].step + near);
}

void plan_make(struct plan *plan, struct cursor *cursor, const struct process *process,
               int64_t stride)
{
    *plan = (struct plan){stride};
    int64_t hang_ns = process->facts.host.hang_after_ns, last_step = NO_STEP, last_ended = NO_STEP;
    struct survey survey = {plan, hang_ns ? MIN(hang_ns, LONG_STEP_NS) : LONG_STEP_NS};
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_STEP) {
            if (!survey.steps || (event.step - process->facts.first_step < FIRST_STEPS &&
                                  survey.steps <= FIRST_STEPS))
                keep(plan, event.step);
            take_step(&survey, &event);
            last_ended = event.summary.flags & STEP_UNFINISHED ? last_ended : event.step;
        } else if (event.kind == EVENT_POOL) {
            take_pool(&survey, &event);
        } else if (event.kind == EVENT_OUT_OF_MEMORY) {
            survey.failure_step = event.step;
            plan->failure_ns = event.time_ns;
        } else if (event.kind == EVENT_SPAN_END && event.span.flags & SPAN_STILL_OPEN) {
            *map_at(&plan->open_spans, event.span.slot) = (uint64_t)event.span.begin_ns;
        }
        last_step = event.step;
    }
    keep(plan, last_ended);
    keep(plan, last_step);
    if (plan->failure_ns)
        keep(plan, survey.failure_step);
    for (size_t i = 0; i < survey.pool_count; i++)
        keep(plan, survey.pools[i].highest.step);
    keep_stalls(&survey);
    free(survey.longest);
}

void plan_free(struct plan *plan)
{
    map_free(&plan->notable);
    map_free(&plan->open_spans);
}
