#include "model/attempts.h"

#include <stdlib.h>

#include "model/gatherings.h"
#include "model/restarts.h"

struct turn {
    size_t gathering;
    const struct process_facts *facts;
    int64_t time_ns, requeue, step;
};

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_schedule(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return strcmp(a->facts->job, b->facts->job)
               ?: compare_numbers(a->requeue, b->requeue) ?: compare_numbers(a->step, b->step);
}

static int by_time(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return compare_numbers(a->time_ns, b->time_ns)
               ?: compare_numbers((int64_t)a->gathering, (int64_t)b->gathering);
}

/* Slurm's counts tell the order even of attempts that share no node, and so no clock. */
static void obey_the_scheduler(struct turn *turns, size_t count)
{
    qsort(turns, count, sizeof *turns, by_schedule);
    int64_t requeued_ns = INT64_MIN, floor_ns = INT64_MIN, latest_ns = INT64_MIN,
            latest_step_ns = INT64_MIN;
    const struct turn *last = NULL;
    for (struct turn *turn = turns; turn < turns + count; turn++) {
        if (!*turn->facts->job_step)
            continue;
        if (last && strcmp(last->facts->job, turn->facts->job) != 0)
            requeued_ns = floor_ns = latest_ns = latest_step_ns = INT64_MIN;
        else if (last && last->requeue != turn->requeue)
            requeued_ns = floor_ns = latest_ns;
        else if (last && last->step != turn->step)
            floor_ns = MAX(requeued_ns, latest_step_ns);
        turn->time_ns = MAX(turn->time_ns, saturating_add(floor_ns, 1));
        latest_ns = MAX(latest_ns, turn->time_ns);
        if (turn->step >= 0)
            latest_step_ns = MAX(latest_step_ns, turn->time_ns);
        last = turn;
    }
}

/* Gives each gathering's place among the attempts. */
static size_t *put_in_order(const struct gatherings *gatherings)
{
    struct turn *turns = xcalloc(gatherings->count, sizeof *turns);
    for (size_t i = 0; i < gatherings->count; i++) {
        const struct process_facts *facts = &gatherings->items[i].first->lead->facts;
        turns[i] =
            (struct turn){i, facts, gatherings->items[i].begin_ns,
                          facts->restart / RESTARTS_PER_REQUEUE, number_parse(facts->job_step)};
    }
    obey_the_scheduler(turns, gatherings->count);
    qsort(turns, gatherings->count, sizeof *turns, by_time);
    size_t *places = xcalloc(gatherings->count, sizeof *places);
    for (size_t i = 0; i < gatherings->count; i++)
        places[turns[i].gathering] = i;
    free(turns);
    return places;
}

static void add_status(struct attempt *attempt, const struct process *process)
{
    attempt->ended &= process->ended != 0;
    /* Of several launchers, the first failure speaks for the attempt. */
    if (process->facts.role == ROLE_LAUNCHER && process->ended && attempt->exit_code <= 0 &&
        attempt->exit_signal < 0) {
        attempt->exit_code = process->exit_code;
        attempt->exit_signal = process->exit_signal;
    }
}

/* An attempt's times are on the clock of its first round. */
static void add_times(struct attempt *attempt, const struct process *process,
                      const struct gatherings *gatherings, size_t gathering, uint32_t node)
{
    size_t own = gatherings_round_at(gatherings, gathering, node);
    size_t first =
        gatherings_round_at(gatherings, gathering, gatherings->items[gathering].first->node);
    if (own == NO_ROUND)
        return;
    int64_t shift_ns = saturating_add(gatherings->ahead_ns[first], -gatherings->ahead_ns[own]);
    if (process->facts.role != ROLE_LAUNCHER)
        attempt->begin_ns = MIN(attempt->begin_ns, saturating_add(process->begin_ns, shift_ns));
    attempt->end_ns = MAX(attempt->end_ns, saturating_add(process->end_ns, shift_ns));
}

struct attempt *attempts_find(const struct process *processes, size_t count, size_t *attempt_of,
                              size_t *attempt_count)
{
    struct rounds rounds;
    struct gatherings gatherings;
    rounds_find(&rounds, processes, count);
    gatherings_find(&gatherings, &rounds);
    size_t *places = put_in_order(&gatherings);

    size_t *last_of_launch = xcalloc(rounds.launch_count, sizeof *last_of_launch); /* plus 1 */
    for (const struct placement *at = rounds.of; at < rounds.of + count; at++) {
        size_t *last = &last_of_launch[at->launch];
        if (at->round != NO_ROUND &&
            (!*last || places[gatherings.of[at->round]] > places[*last - 1]))
            *last = gatherings.of[at->round] + 1;
    }
    struct attempt *attempts = xcalloc(gatherings.count, sizeof *attempts);
    for (size_t i = 0; i < gatherings.count; i++)
        attempts[places[i]] =
            (struct attempt){gatherings.items[i].first->begin_ns, 0, -1, -1, true};
    for (size_t i = 0; i < count; i++) {
        const struct placement *at = &rounds.of[i];
        size_t gathering =
            at->round == NO_ROUND ? last_of_launch[at->launch] - 1 : gatherings.of[at->round];
        attempt_of[i] = places[gathering];
        add_status(&attempts[attempt_of[i]], &processes[i]);
        add_times(&attempts[attempt_of[i]], &processes[i], &gatherings, gathering, at->node);
    }
    *attempt_count = gatherings.count;
    free(last_of_launch);
    free(places);
    gatherings_free(&gatherings);
    rounds_free(&rounds);
    return attempts;
}

struct attempt attempt_as_launched(const struct source *source, size_t index)
{
    struct attempt attempt = source->attempts[index];
    /* One launch may hold several attempts. */
    for (size_t i = 0; source->attempt_count == 1 && i < source->process_count; i++) {
        const struct process *launcher = &source->processes[i];
        int64_t length_ns = saturating_add(launcher->end_ns, -launcher->begin_ns);
        if (launcher->role == ROLE_LAUNCHER && launcher->ended)
            attempt.begin_ns = MIN(attempt.begin_ns, saturating_add(attempt.end_ns, -length_ns));
    }
    return attempt;
}
