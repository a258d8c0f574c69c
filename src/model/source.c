#include "model/source.h"

#include "base/number_set.h"

static bool set_overlaps(const struct number_set *set, const struct number_list *list)
{
    for (size_t i = 0; i < set->count; i++)
        if (number_list_overlaps(list, set->ranges[i].first, set->ranges[i].last))
            return true;
    return false;
}

static int fail_with_recorded(const struct number_set *recorded, const char *noun,
                              struct error *err)
{
    struct buffer list = {0};
    number_set_describe(recorded, noun, &list);
    error_set(err, "no such %s was recorded; the run has %s", noun, buffer_string(&list));
    buffer_free(&list);
    return -1;
}

/* Adds the steps that a read of `wanted` meets, up to the first that is asked for. */
static bool find_step(struct source *source, const struct selection *wanted,
                      const struct number_list *asked, struct number_set *met)
{
    bool found = false;
    for (size_t i = 0; i < source->process_count && !found; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK || !selection_has_rank(wanted, process->rank))
            continue;
        struct cursor *cursor = source->read(source, process, wanted);
        for (struct event event; !found && cursor->next(cursor, &event);) {
            found = number_list_overlaps(
                asked, event.kind == EVENT_STEP ? first_step_of(&event) : event.step, event.step);
            if (event.kind == EVENT_STEP && event.step != NO_STEP &&
                !(event.summary.flags & STEP_UNFINISHED))
                number_set_add(met, event.step);
        }
        cursor->close(cursor);
    }
    return found;
}

const struct process *source_chosen_rank_of(const struct source *source,
                                            const struct selection *selection,
                                            const struct process *process)
{
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *rank = &source->processes[i];
        if (rank->role == ROLE_RANK && selection_has_rank(selection, rank->rank) &&
            (process->role == ROLE_MACHINE ? strcmp(rank->host, process->host) == 0
                                           : rank->rank == process->rank))
            return rank;
    }
    return NULL;
}

bool source_is_chosen(const struct source *source, const struct selection *selection,
                      const struct process *process)
{
    if (process->role == ROLE_MACHINE && selection->ranks.count)
        return source_chosen_rank_of(source, selection, process) != NULL;
    return selection_has_rank(selection, process->rank);
}

int source_check_selection(struct source *source, const struct selection *selection,
                           struct error *err)
{
    struct number_set ranks = {0}, steps = {0};
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            number_set_add(&ranks, source->processes[i].rank);

    struct selection wanted = SELECT_EVERYTHING;
    wanted.ranks = selection->ranks;
    wanted.steps = selection->steps;
    for (size_t i = 0; i < wanted.steps.count; i++)
        if (!i || wanted.steps.ranges[i].first < wanted.skips_before_step)
            wanted.skips_before_step = wanted.steps.ranges[i].first;
    int result = 0;
    if (selection->ranks.count && !set_overlaps(&ranks, &selection->ranks)) {
        result = fail_with_recorded(&ranks, "rank", err);
    } else if (selection->steps.count && !find_step(source, &wanted, &selection->steps, &steps)) {
        wanted.steps.count = 0;
        wanted.skips_before_step = 0;
        find_step(source, &wanted, &selection->steps, &steps);
        result = fail_with_recorded(&steps, "step", err);
    }
    number_set_free(&ranks);
    number_set_free(&steps);
    return result;
}

void source_close(struct source *source)
{
    if (source)
        source->close(source);
}

bool source_has_clock(const struct source *source)
{
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].has_no_clock)
            return false;
    return true;
}
