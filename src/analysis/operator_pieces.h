/* Cuts the reading of operators into pieces for workers, and joins what they make of them. */
#pragma once

#include "analysis/operator_pass.h"
#include "base/crew.h"

struct operator_pieces {
    struct source *source;
    const struct selection *selection;
    /* Part of a run needs a cursor of their own, as they may finish long after it. */
    enum { COLLECTIVES_UNWANTED, COLLECTIVES_ALONG, COLLECTIVES_APART } collectives;

    struct operator_task *tasks;
    size_t task_count, task_capacity, next_task;
    struct crew_result *results;
    struct tape tapes[MAX_CREW];
};

/* Needs the first three members. With one worker it reads nothing, and every join fails. */
void operator_pieces_read(struct operator_pieces *pieces, struct work_sharing sharing);
/* A join that fails has changed nothing, and its ranks have to be read whole. This comes first. */
bool operator_pieces_join_collectives(struct operator_pieces *pieces,
                                      struct collective_totals *collectives);
/* For each of the chosen ranks, in order. */
bool operator_pieces_join(struct operator_pieces *pieces, struct operator_pass *pass,
                          struct collective_pass *collectives);
void operator_pieces_free(struct operator_pieces *pieces);

static inline bool is_chosen_rank(const struct selection *selection, const struct process *process)
{
    return process->role == ROLE_RANK && selection_has_rank(selection, process->rank);
}
