#include "model/rounds.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/number_list.h"
#include "base/table.h"
#include "model/restarts.h"

/* Among how many of a node's latest rounds a launch looks for its own. */
#define ROUNDS_SEARCHED 8

/* What one launch started on one node at one go. */
struct part {
    struct round round;
    uint32_t launch;
    size_t merged_into;
    bool is_busy;
    /* Of its members, which are ranks beyond doubt. */
    int64_t lowest_member, highest_member, members_end_ns;
    bool has_group, has_failed;
};

struct launch {
    uint32_t node;
    bool has_part, is_busy, spans_nodes;
};

struct sorter {
    struct rounds *rounds;
    struct table nodes, launch_names, part_keys, families;
    struct launch *launches;
    struct part *parts;
    size_t part_count, *newest_part; /* by key */
    struct map newest_round;         /* by node and family, plus 1 */
    size_t *earlier_round;           /* of the same node and family */
    struct map ended_at;             /* by round and lowest rank of a part */
};

static uint32_t number_of(struct table *table, char *key)
{
    uint32_t number = table_add(table, text_of(key));
    free(key);
    return number;
}

static bool is_in_group(const struct process *process)
{
    return process->facts.rank_source >= RANK_FROM_PROCESS_GROUP;
}

static bool has_steps(const struct process *process)
{
    return process->step_source > STEPS_BY_TIME;
}

static bool is_a_worker(const struct process *process)
{
    return process->facts.role == ROLE_RANK && process->facts.world_size > 0 &&
           (is_in_group(process) || process->facts.rank_source == RANK_FROM_TORCHRUN);
}

static bool knows_its_world(const struct process *process)
{
    return is_a_worker(process) && process->facts.world_size > 1;
}

bool round_knows_its_world(const struct round *round)
{
    return knows_its_world(round->lead);
}

static int authority(const struct process *process)
{
    if (process->facts.role != ROLE_RANK)
        return process->facts.role != ROLE_LAUNCHER;
    return 2 + has_steps(process) + 2 * knows_its_world(process);
}

static void widen(struct round *round, const struct round *other)
{
    int lead = authority(other->lead) - authority(round->lead);
    if (lead > 0 ||
        (!lead && (uint64_t)other->lead->facts.rank < (uint64_t)round->lead->facts.rank))
        round->lead = other->lead;
    round->begin_ns = MIN(round->begin_ns, other->begin_ns);
    round->end_ns = MAX(round->end_ns, other->end_ns);
    round->rank_count += other->rank_count;
    round->ended &= other->ended;
}

/* torchrun counts no restart when a node joins, and a script may run one job after another. */
static bool starts_afresh(const struct part *part, const struct process *process)
{
    const struct process_facts *facts = &process->facts;
    if (!is_a_worker(process) || part->highest_member < 0 ||
        part->members_end_ns > process->begin_ns)
        return false;
    if (facts->world_size != part->round.lead->facts.world_size)
        return true;
    return knows_its_world(process) &&
           (part->has_failed || (part->has_group && is_in_group(process))) &&
           facts->rank >= part->lowest_member && facts->rank <= part->highest_member;
}

static void add_member(struct part *part, const struct process *process)
{
    part->lowest_member = MIN(part->lowest_member, process->facts.rank);
    part->highest_member = MAX(part->highest_member, process->facts.rank);
    part->members_end_ns = MAX(part->members_end_ns, process->ended ? process->end_ns : INT64_MAX);
    part->has_group |= is_in_group(process);
    part->has_failed |= process->exit_code != 0;
}

static size_t add_to_part(struct sorter *sorter, const struct process *process,
                          struct placement place)
{
    const struct process_facts *facts = &process->facts;
    struct round own = {process,
                        place.node,
                        .begin_ns = process->begin_ns,
                        process->end_ns,
                        facts->role == ROLE_RANK,
                        process->ended};
    size_t known = sorter->part_keys.count;
    uint32_t key =
        number_of(&sorter->part_keys, xasprintf("%u/%u/%" PRId64 "/%s", place.launch, place.node,
                                                facts->restart, facts->job_step));
    if (key == known || starts_afresh(&sorter->parts[sorter->newest_part[key]], process)) {
        sorter->newest_part[key] = sorter->part_count;
        sorter->parts[sorter->part_count++] =
            (struct part){own, place.launch, .lowest_member = INT64_MAX, .highest_member = -1};
    } else {
        widen(&sorter->parts[sorter->newest_part[key]].round, &own);
    }
    struct part *part = &sorter->parts[sorter->newest_part[key]];
    if (is_a_worker(process) && (is_in_group(process) || has_steps(process)))
        add_member(part, process);
    part->is_busy |=
        has_steps(process) || facts->world_size > 1 || facts->rank_source == RANK_FROM_TORCHRUN;

    struct launch *launch = &sorter->launches[place.launch];
    launch->spans_nodes |= launch->has_part && launch->node != place.node;
    launch->node = place.node;
    launch->has_part = true;
    launch->is_busy |= part->is_busy;
    return sorter->newest_part[key];
}

/* Some start each node of a job as a step of its own, with one task. */
static const char *binding_step(const struct process_facts *facts)
{
    bool has_one_task = number_parse(facts->job_step) >= 0 && facts->node_index < 0;
    return has_one_task && facts->world_size > 1 ? OUTSIDE_STEPS : facts->job_step;
}

static void find_family(struct sorter *sorter, struct part *part)
{
    const struct process_facts *facts = &part->round.lead->facts;
    const char *step = binding_step(facts);
    int64_t requeue = facts->restart / RESTARTS_PER_REQUEUE;
    bool spans_nodes = sorter->launches[part->launch].spans_nodes;
    char *key;
    if (spans_nodes || (!*facts->job && facts->rank < 0))
        key = xasprintf("launch/%" PRId64 "/%s/%u", requeue, step, part->launch);
    else if (*facts->job)
        key = xasprintf("job/%" PRId64 "/%s/%s", requeue, step, facts->job);
    else
        key = xasprintf("ranks/%" PRId64 "/%s", facts->world_size, facts->rendezvous);
    part->round.family = number_of(&sorter->families, key);
    part->round.kinship = spans_nodes || (*step && strcmp(step, OUTSIDE_STEPS) != 0) ? KIN_BY_START
                          : *facts->job                                              ? KIN_BY_JOB
                                                                                     : KIN_BY_RANKS;
}

static uint64_t twin_key(size_t round, const struct round *part)
{
    return (uint64_t)round << 32 | (uint32_t)part->lead->facts.rank;
}

static bool belongs(const struct sorter *sorter, const struct round *part, size_t index,
                    bool is_newest)
{
    const struct round *round = &sorter->rounds->items[index];
    const struct process_facts *ours = &part->lead->facts, *theirs = &round->lead->facts;
    const uint64_t *twin_end = map_find(&sorter->ended_at, twin_key(index, part));
    bool overlaps = part->begin_ns <= round->end_ns || (is_newest && !round->ended);
    if (round_knows_its_world(part) && round_knows_its_world(round) &&
        (ours->world_size != theirs->world_size ||
         (twin_end && strcmp(ours->rendezvous, theirs->rendezvous) != 0)))
        return false;
    if (part->kinship == KIN_BY_RANKS)
        return ours->rank >= 0 && !twin_end && overlaps;
    /* One job id may cover several tries, as in an interactive allocation. */
    if (twin_end)
        return (int64_t)*twin_end > part->begin_ns && ours->restart == theirs->restart;
    return overlaps || (is_newest && ours->restart == theirs->restart);
}

/* Launches for each task, or several torchruns, make up one round. */
static size_t merge_part(struct sorter *sorter, const struct round *part)
{
    struct rounds *rounds = sorter->rounds;
    uint64_t *newest = map_at(&sorter->newest_round, (uint64_t)part->node << 32 | part->family);
    size_t index = *newest - 1;
    for (int back = 0; index != NO_ROUND && !belongs(sorter, part, index, !back); back++)
        index = back + 1 < ROUNDS_SEARCHED ? sorter->earlier_round[index] : NO_ROUND;
    if (index == NO_ROUND) {
        index = rounds->count++;
        rounds->items[index] = *part;
        sorter->earlier_round[index] = *newest - 1;
        *newest = index + 1;
    } else {
        widen(&rounds->items[index], part);
    }
    *map_at(&sorter->ended_at, twin_key(index, part)) = (uint64_t)part->end_ns;
    return index;
}

/* A launcher outlives restarts, so it has a part only where it has started nothing. */
static void find_parts(struct sorter *sorter, const struct process *processes, size_t count)
{
    struct placement *of = sorter->rounds->of;
    bool *has_started = xcalloc(count, sizeof *has_started);
    for (size_t i = 0; i < count; i++) {
        const struct process *process = &processes[i];
        of[i].node = number_of(&sorter->nodes, xasprintf("%s/%s", process->boot, process->host));
        of[i].launch = table_add(&sorter->launch_names, text_of(process->facts.launch));
        has_started[of[i].launch] |= process->facts.role != ROLE_LAUNCHER;
    }
    for (size_t i = 0; i < count; i++)
        of[i].round = processes[i].facts.role == ROLE_LAUNCHER && has_started[of[i].launch]
                          ? NO_ROUND
                          : add_to_part(sorter, &processes[i], of[i]);
    free(has_started);
}

void rounds_find(struct rounds *rounds, const struct process *processes, size_t count)
{
    *rounds = (struct rounds){xcalloc(count, sizeof *rounds->items),
                              .of = xcalloc(count, sizeof *rounds->of)};
    struct sorter sorter = {
        rounds,
        .launches = xcalloc(count, sizeof *sorter.launches),
        .parts = xcalloc(count, sizeof *sorter.parts),
        .newest_part = xcalloc(count, sizeof *sorter.newest_part),
        .earlier_round = xcalloc(count, sizeof *sorter.earlier_round),
    };
    find_parts(&sorter, processes, count);
    for (struct part *part = sorter.parts; part < sorter.parts + sorter.part_count; part++) {
        /* A script that only starts the job is no attempt of its own. */
        part->merged_into = NO_ROUND;
        if (!part->is_busy && sorter.launches[part->launch].is_busy)
            continue;
        find_family(&sorter, part);
        part->merged_into = merge_part(&sorter, &part->round);
    }
    for (size_t i = 0; i < count; i++)
        if (rounds->of[i].round != NO_ROUND)
            rounds->of[i].round = sorter.parts[rounds->of[i].round].merged_into;
    rounds->node_count = sorter.nodes.count;
    rounds->family_count = sorter.families.count;
    rounds->launch_count = sorter.launch_names.count;

    table_free(&sorter.nodes);
    table_free(&sorter.launch_names);
    table_free(&sorter.part_keys);
    table_free(&sorter.families);
    map_free(&sorter.newest_round);
    map_free(&sorter.ended_at);
    free(sorter.launches);
    free(sorter.parts);
    free(sorter.newest_part);
    free(sorter.earlier_round);
}

void rounds_free(struct rounds *rounds)
{
    free(rounds->items);
    free(rounds->of);
}
