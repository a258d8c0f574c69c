#include "import/kineto/steps.h"

#include <stdlib.h>

#include "base/alloc.h"

#define STEP_PREFIX "ProfilerStep#"
#define MAX_CLUES (1 << 20)

static void add_clue(struct kineto_steps *steps, int64_t time_ns, bool is_backward)
{
    if (steps->has_marks || steps->count == MAX_CLUES)
        return;
    ARRAY_RESERVE(steps->clues, steps->capacity, steps->count + 1);
    steps->clues[steps->count++] = (struct step_clue){time_ns, is_backward};
}

bool kineto_steps_take_range(struct kineto_steps *steps, const struct kineto_record *range)
{
    struct text name = range->event->name;
    if (text_starts_with(name, "Optimizer.step#"))
        add_clue(steps, range->end_ns, false);
    if (!text_starts_with(name, STEP_PREFIX))
        return false;
    struct text digits = {name.data + strlen(STEP_PREFIX), name.size - strlen(STEP_PREFIX)};
    int64_t number = json_integer_or((struct json_value){JSON_STRING, digits}, -1);
    if (number < 0)
        return false;
    feed_step(range->feed, number, range->begin_ns, range->end_ns);
    return steps->has_marks = true;
}

void kineto_steps_take_backward(struct kineto_steps *steps, int64_t begin_ns)
{
    add_clue(steps, begin_ns, true);
}

static int by_time(const void *left, const void *right)
{
    const struct step_clue *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Several optimizers after one backward pass end one step. */
void kineto_steps_flush(struct kineto_steps *steps, struct feed *feed, int64_t begin_ns)
{
    if (steps->has_marks || !steps->count)
        return;
    qsort(steps->clues, steps->count, sizeof *steps->clues, by_time);
    bool any_backward = false;
    for (size_t i = 0; i < steps->count; i++)
        any_backward |= steps->clues[i].is_backward;
    for (size_t i = 0; i < steps->count; i++) {
        const struct step_clue *clue = &steps->clues[i];
        if (clue->is_backward || (any_backward && i + 1 < steps->count && !clue[1].is_backward))
            continue;
        feed_step(feed, feed_step_count(feed) + 1, begin_ns, clue->time_ns);
        feed_process(feed)->step_source = STEPS_BY_OPTIMIZER;
        begin_ns = clue->time_ns;
    }
}

void kineto_steps_free(struct kineto_steps *steps)
{
    free(steps->clues);
}
