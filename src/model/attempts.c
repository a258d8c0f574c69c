#include "model/attempts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"

#define NONE SIZE_MAX

/* The processes of one launch that share a restart count. */
struct launch {
    const struct process_facts *facts;
    int64_t begin_ns, end_ns;
    int64_t lowest_rank;
    bool ended;
    size_t attempt;
};

struct gathering {
    struct launch first;
    struct map ended_at; /* a member's lowest rank to its end */
    int64_t end_ns;
};

struct sorter {
    struct table launch_keys, launch_names;
    struct launch *launches;
    size_t *newest_launch; /* by index in launch_names */
    struct gathering *attempts;
    size_t attempt_count;
};

static size_t add_to_launch(struct sorter *sorter, const struct process *process)
{
    char *key = xasprintf("%s/%" PRId64, process->facts.launch, process->facts.restart);
    size_t known = sorter->launch_keys.count, index = table_add(&sorter->launch_keys, text_of(key));
    free(key);
    struct launch *launch = &sorter->launches[index];
    if (index == known) {
        *launch = (struct launch){&process->facts, process->begin_ns, 0, -1, true, NONE};
        sorter->newest_launch[table_add(&sorter->launch_names, text_of(process->facts.launch))] =
            index;
    }
    launch->end_ns = MAX(launch->end_ns, process->end_ns);
    launch->ended &= process->ended != 0;
    if ((uint64_t)process->facts.rank < (uint64_t)launch->lowest_rank) {
        launch->lowest_rank = process->facts.rank;
        launch->facts = &process->facts;
    }
    return index;
}

static bool belongs(const struct launch *launch, const struct gathering *attempt)
{
    const struct process_facts *ours = launch->facts, *theirs = attempt->first.facts;
    if (ours->restart != theirs->restart || strcmp(ours->job, theirs->job) != 0)
        return false;
    const uint64_t *twin_end = map_find(&attempt->ended_at, (uint64_t)launch->lowest_rank);
    /* One job id may cover several tries, as in an interactive allocation. */
    if (*ours->job)
        return !twin_end || (int64_t)*twin_end > launch->begin_ns;
    /* Without an id, only different ranks that ran at one time and met at one place. */
    return launch->lowest_rank >= 0 && attempt->first.lowest_rank >= 0 && !twin_end &&
           ours->world_size == theirs->world_size && launch->begin_ns <= attempt->end_ns &&
           strcmp(ours->rendezvous, theirs->rendezvous) == 0;
}

static void place_launch(struct sorter *sorter, struct launch *launch)
{
    for (size_t i = sorter->attempt_count; i-- > 0 && launch->attempt == NONE;)
        if (belongs(launch, &sorter->attempts[i]))
            launch->attempt = i;
    if (launch->attempt == NONE) {
        launch->attempt = sorter->attempt_count++;
        sorter->attempts[launch->attempt].first = *launch;
    }
    struct gathering *attempt = &sorter->attempts[launch->attempt];
    *map_at(&attempt->ended_at, (uint64_t)launch->lowest_rank) = (uint64_t)launch->end_ns;
    attempt->end_ns = MAX(attempt->end_ns, launch->ended ? launch->end_ns : INT64_MAX);
}

/* A launcher outlives restarts, so its record goes with the last one. */
static size_t launch_of_launcher(struct sorter *sorter, const struct process *launcher)
{
    uint32_t name = table_find(&sorter->launch_names, text_of(launcher->facts.launch));
    return name == TABLE_MISSING ? add_to_launch(sorter, launcher) : sorter->newest_launch[name];
}

static int by_begin(const void *left, const void *right, void *launches)
{
    int64_t a = ((struct launch *)launches)[*(const size_t *)left].begin_ns;
    int64_t b = ((struct launch *)launches)[*(const size_t *)right].begin_ns;
    return (a > b) - (a < b);
}

static void place_launches(struct sorter *sorter)
{
    size_t count = sorter->launch_keys.count, *order = xcalloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_begin, sorter->launches);
    for (size_t i = 0; i < count; i++)
        place_launch(sorter, &sorter->launches[order[i]]);
    free(order);
}

static void add_to_attempt(struct attempt *attempt, const struct process *process)
{
    attempt->end_ns = MAX(attempt->end_ns, process->end_ns);
    attempt->ended &= process->ended != 0;
    /* Of several launchers, the first failure speaks for the attempt. */
    if (process->facts.role == ROLE_LAUNCHER && attempt->exit_code <= 0 &&
        attempt->exit_signal < 0) {
        attempt->exit_code = process->exit_code;
        attempt->exit_signal = process->exit_signal;
    }
}

struct attempt *attempts_find(const struct process *processes, size_t count, size_t *attempt_of,
                              size_t *attempt_count)
{
    struct sorter sorter = {
        .launches = xcalloc(count, sizeof *sorter.launches),
        .newest_launch = xcalloc(count, sizeof *sorter.newest_launch),
        .attempts = xcalloc(count, sizeof *sorter.attempts),
    };
    size_t *launch_of = attempt_of;
    for (size_t i = 0; i < count; i++)
        if (processes[i].facts.role != ROLE_LAUNCHER)
            launch_of[i] = add_to_launch(&sorter, &processes[i]);
    for (size_t i = 0; i < count; i++)
        if (processes[i].facts.role == ROLE_LAUNCHER)
            launch_of[i] = launch_of_launcher(&sorter, &processes[i]);
    place_launches(&sorter);

    struct attempt *attempts = xcalloc(sorter.attempt_count, sizeof *attempts);
    for (size_t i = 0; i < sorter.attempt_count; i++) {
        attempts[i] = (struct attempt){sorter.attempts[i].first.begin_ns, 0, -1, -1, true};
        map_free(&sorter.attempts[i].ended_at);
    }
    for (size_t i = 0; i < count; i++) {
        attempt_of[i] = sorter.launches[launch_of[i]].attempt;
        add_to_attempt(&attempts[attempt_of[i]], &processes[i]);
    }
    *attempt_count = sorter.attempt_count;
    table_free(&sorter.launch_keys);
    table_free(&sorter.launch_names);
    free(sorter.launches);
    free(sorter.newest_launch);
    free(sorter.attempts);
    return attempts;
}
