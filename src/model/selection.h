/* The part of a run that a reader asked for. An empty list means all. */
#pragma once

#include "base/number_list.h"
#include "model/event.h"

struct selection {
    struct number_list ranks, steps;
    int64_t from_ns, to_ns;
    /* Files that end before `from_ns` are not even opened, so older stacks stay undefined. */
    bool skips_old_files;
    /* Operators and single blocks may be left out, except for operators that never ended. */
    bool skips_detail;
    bool skips_blocks; /* single blocks may be left out */
    /* If above 0, what comes before the first event of this step or a later one may be left out. */
    int64_t skips_before_step;
};

#define SELECT_EVERYTHING ((struct selection){.from_ns = INT64_MIN, .to_ns = INT64_MAX})

static inline bool selection_has_rank(const struct selection *selection, int64_t rank)
{
    return !selection->ranks.count || number_list_has(&selection->ranks, rank);
}

static inline bool selection_has_step(const struct selection *selection, int64_t step)
{
    return !selection->steps.count || number_list_has(&selection->steps, step);
}

static inline bool selection_overlaps(const struct selection *selection, int64_t begin_ns,
                                      int64_t end_ns)
{
    return begin_ns <= selection->to_ns && end_ns >= selection->from_ns;
}

/* Whatever the ranks. */
static inline bool selection_is_all_time(const struct selection *selection)
{
    return !selection->steps.count && selection->from_ns == INT64_MIN &&
           selection->to_ns == INT64_MAX;
}

/* Tables count a step only if all of it was asked for. */
static inline bool selection_holds_step(const struct selection *selection, const struct event *step)
{
    return selection_has_step(selection, step->step) &&
           selection_has_step(selection, first_step_of(step)) &&
           step->summary.begin_ns >= selection->from_ns && step->time_ns <= selection->to_ns;
}
