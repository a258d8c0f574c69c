#include "import/ascend/steps.h"

#include <stdlib.h>

#include "base/alloc.h"

#define MAX_STEPS (1 << 20)

static bool widen(struct found_step *step, const struct found_step *part)
{
    if (step->model != part->model || step->number != part->number)
        return false;
    step->begin_ns = MIN(step->begin_ns, part->begin_ns);
    step->end_ns = MAX(step->end_ns, part->end_ns);
    return true;
}

void steps_add(struct steps *steps, enum step_marks marks, struct found_step step)
{
    if (marks < steps->marks || !time_is_plausible(step.begin_ns) || step.end_ns < step.begin_ns)
        return;
    if (marks > steps->marks)
        steps->count = 0;
    steps->marks = marks;
    if (steps->count == MAX_STEPS ||
        (steps->count && marks != STEPS_OF_RANGES && widen(&steps->items[steps->count - 1], &step)))
        return;
    ARRAY_RESERVE(steps->items, steps->capacity, steps->count + 1);
    steps->items[steps->count++] = step;
}

static int by_model_and_time(const void *left, const void *right)
{
    const struct found_step *a = left, *b = right;
    if (a->model != b->model)
        return a->model < b->model ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return (a->begin_ns > b->begin_ns) - (a->begin_ns < b->begin_ns);
}

/* The others initialise or evaluate. */
static int64_t busiest_model(const struct steps *steps)
{
    int64_t busiest = steps->items[0].model, most_ns = 0, ns = 0;
    for (size_t i = 0; i < steps->count; i++) {
        const struct found_step *step = &steps->items[i];
        ns = saturating_add(i && step->model == step[-1].model ? ns : 0,
                            step->end_ns - step->begin_ns);
        if (ns > most_ns) {
            most_ns = ns;
            busiest = step->model;
        }
    }
    return busiest;
}

void steps_feed(struct steps *steps, struct feed *feed)
{
    if (!steps->count)
        return;
    if (steps->count == MAX_STEPS)
        process_note(feed_process(feed), "Steps after the first %d are not counted.", MAX_STEPS);
    qsort(steps->items, steps->count, sizeof *steps->items, by_model_and_time);
    int64_t model = busiest_model(steps);
    for (size_t i = 0; i < steps->count;) {
        struct found_step step = steps->items[i++];
        if (steps->marks == STEPS_OF_RANGES)
            step.number = (int64_t)i;
        while (steps->marks != STEPS_OF_RANGES && i < steps->count &&
               widen(&step, &steps->items[i]))
            i++;
        if (step.model == model)
            feed_step(feed, step.number, step.begin_ns, step.end_ns);
    }
}

void steps_free(struct steps *steps)
{
    free(steps->items);
}
