#include "model/ranks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"

struct family {
    struct process *processes;
    size_t count;
    struct map by_identity; /* to index */
    struct map taken;       /* rank numbers */
    bool *leads_a_rank;
    struct notes *notes;
};

static uint64_t identity(const char *host, struct process_id id)
{
    return text_hash(text_of(host)) ^ text_hash((struct text){(const char *)&id, sizeof id});
}

static struct process *ancestor(const struct family *family, const struct process *process,
                                size_t generation)
{
    const uint64_t *index =
        map_find(&family->by_identity, identity(process->host, process->ancestors[generation]));
    return index && &family->processes[*index] != process ? &family->processes[*index] : NULL;
}

static const struct process *rank_above(const struct family *family, const struct process *process)
{
    for (size_t i = 0; i < MAX_ANCESTORS; i++) {
        const struct process *above = ancestor(family, process, i);
        if (above && above->role == ROLE_RANK)
            return above;
    }
    return NULL;
}

static bool in_process_group(const struct process *process)
{
    return process->facts.rank_source >= RANK_FROM_PROCESS_GROUP;
}

/* Variables are inherited, so a rank's child that shows the same number is no second rank. */
static bool inherited_its_rank(const struct family *family, const struct process *process)
{
    const struct process *above = rank_above(family, process);
    return above && process->facts.rank >= 0 && process->facts.rank == above->facts.rank;
}

static void make_rank(struct family *family, struct process *process)
{
    process->role = ROLE_RANK;
    if (process->facts.rank >= 0 && !map_find(&family->taken, (uint64_t)process->facts.rank)) {
        map_at(&family->taken, (uint64_t)process->facts.rank);
        process->rank = process->facts.rank;
        process->rank_source = process->facts.rank_source;
    }
    for (size_t i = 0; i < MAX_ANCESTORS; i++) {
        const struct process *above = ancestor(family, process, i);
        if (above)
            family->leads_a_rank[above - family->processes] = true;
    }
}

static void choose_ranks(struct family *family)
{
    bool any_works = false;
    for (size_t i = 0; i < family->count; i++) {
        struct process *process = &family->processes[i];
        bool works = process->step_source > STEPS_BY_TIME || in_process_group(process);
        if (process->facts.role == ROLE_RANK && works && !inherited_its_rank(family, process)) {
            make_rank(family, process);
            any_works = true;
        }
    }
    /* A process without steps is a rank only where nothing better has its place. */
    for (size_t i = 0; i < family->count; i++) {
        struct process *process = &family->processes[i];
        if (process->facts.role != ROLE_RANK || process->role == ROLE_RANK ||
            family->leads_a_rank[i])
            continue;
        if (process->facts.rank >= 0 ? !map_find(&family->taken, (uint64_t)process->facts.rank)
                                     : !any_works && !rank_above(family, process))
            make_rank(family, process);
    }
}

static void number_the_rest(struct family *family)
{
    uint64_t next = 0;
    for (size_t i = 0; i < family->count; i++) {
        struct process *process = &family->processes[i];
        if (process->role != ROLE_RANK || process->rank >= 0)
            continue;
        while (map_find(&family->taken, next))
            next++;
        process->rank = (int64_t)next++;
        if (process->facts.rank >= 0 && !process->id.pid)
            notes_add(family->notes,
                      "%s is also of rank %" PRId64 "; it is shown as rank %" PRId64 ".",
                      *process->title ? process->title : "Another file", process->facts.rank,
                      process->rank);
        else if (process->facts.rank >= 0)
            notes_add(family->notes,
                      "Process %" PRId64 "%s%s also calls itself rank %" PRId64
                      "; it is shown as rank %" PRId64 ".",
                      process->id.pid, *process->host ? " on " : "", process->host,
                      process->facts.rank, process->rank);
    }
}

void ranks_assign(struct process *processes, size_t count, struct notes *notes)
{
    struct family family = {processes, count, .leads_a_rank = xcalloc(count, sizeof(bool)),
                            .notes = notes};
    for (size_t i = 0; i < count; i++) {
        struct process *process = &processes[i];
        process->role = process->facts.role == ROLE_RANK ? ROLE_HELPER : process->facts.role;
        process->rank = -1;
        process->rank_source = RANK_BY_START_ORDER;
        *map_at(&family.by_identity, identity(process->host, process->id)) = i;
    }
    choose_ranks(&family);
    number_the_rest(&family);
    for (size_t i = 0; i < count; i++) {
        struct process *process = &processes[i];
        if (process->role == ROLE_RANK || process->role == ROLE_LAUNCHER || family.leads_a_rank[i])
            continue;
        const struct process *above = rank_above(&family, process);
        if (above)
            process->rank = above->rank;
        else if (map_find(&family.taken, (uint64_t)process->facts.rank))
            process->rank = process->facts.rank;
    }
    map_free(&family.by_identity);
    map_free(&family.taken);
    free(family.leads_a_rank);
}

int ranks_compare(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    if (a->rank != b->rank)
        return (uint64_t)a->rank < (uint64_t)b->rank ? -1 : 1;
    if (a->role != b->role)
        return a->role < b->role ? -1 : 1;
    return (a->begin_ns > b->begin_ns) - (a->begin_ns < b->begin_ns);
}
