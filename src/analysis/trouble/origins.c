#include "analysis/trouble/origins.h"

#include <stdlib.h>

/* A collective that moves less than 10 MB/s is taken to be stuck. */
#define SLOWEST_NS_PER_BYTE 100
/* Between two tokens of generate(), nothing waits for a request. */
#define GENERATE_FILE "/transformers/generation/utils.py"

struct component {
    size_t first, size; /* in the graph's order */
    bool leads_on, reaches_progress, excused;
};

struct search {
    const struct waits *waits;
    struct origins *origins;
    struct component *components;
    size_t component_count;
    const struct meeting **held_up; /* by rank: one that waits for it */
    bool trains, serves, any_moves;
};

static const struct stall *stall_of(const struct waiter *waiter)
{
    return &waiter->snapshot->process->stall;
}

/* The call that lacks the fewest ranks says most about one of them. */
static bool is_closer(const struct meeting *meeting, const struct meeting *other)
{
    if (!other)
        return meeting->waiting.count > 0;
    int64_t fewer = other->absent_count - meeting->absent_count;
    return meeting->waiting.count &&
           (fewer ? fewer > 0 : meeting->waiting_count > other->waiting_count);
}

static void add(struct search *search, struct origin origin)
{
    struct origins *origins = search->origins;
    ARRAY_RESERVE(origins->items, origins->capacity, origins->count + 1);
    origins->items[origins->count++] = origin;
}

/* Whoever waits for a rank that moves is not hung, nor yet are the others that it waits for. */
static void trace_progress(struct search *search)
{
    const struct waits *waits = search->waits;
    const struct graph *graph = &waits->graph;
    for (size_t i = 0; i < graph->count; i++) {
        size_t at = graph->order[i];
        const struct graph_node *node = &graph->nodes[at];
        struct component *own = &search->components[node->component];
        search->component_count = node->component + 1;
        if (!own->size++)
            own->first = i;
        own->reaches_progress |=
            at < waits->rank_count && waits->ranks[at].standing == STANDING_MOVES;
        for (size_t e = 0; e < node->edge_count; e++) {
            size_t to = node->edges[e];
            own->leads_on |= graph->nodes[to].component != node->component;
            own->reaches_progress |=
                search->components[graph->nodes[to].component].reaches_progress;
            if (at >= waits->rank_count &&
                is_closer(&waits->meetings[at - waits->rank_count], search->held_up[to]))
                search->held_up[to] = &waits->meetings[at - waits->rank_count];
        }
    }
    for (size_t i = graph->count; i-- > 0;) {
        const struct graph_node *node = &graph->nodes[graph->order[i]];
        struct component *own = &search->components[node->component];
        own->excused |= own->reaches_progress;
        for (size_t e = 0; own->excused && e < node->edge_count; e++)
            search->components[graph->nodes[node->edges[e]].component].excused = true;
    }
}

/* A server waits for requests between its model calls, or in a loader of its own thread. */
static bool is_amid_work(const struct search *search, const struct waiter *waiter)
{
    const struct stall *stall = stall_of(waiter);
    if (stall->phase == PHASE_LOADER)
        return !search->serves || waiter->stuck_worker;
    return stall->phase != PHASE_NONE || stall->activity == ACTIVITY_DEVICE_WAIT ||
           (search->trains && stall->flags & STALL_IN_LOOP) ||
           stacks_passes_through(search->waits->stacks, waiter->snapshot->stepping.stack,
                                 GENERATE_FILE);
}

/* Ranks that have nothing to do wait in a broadcast or a receive; a server's in any call. */
static bool is_a_need(const struct search *search, const struct meeting *meeting)
{
    return !meeting->call || (meeting->call->pattern == PATTERN_ALL && !search->serves) ||
           is_amid_work(search, waits_find(search->waits, meeting->first_waiter->process->rank));
}

static void judge_rank(struct search *search, size_t index)
{
    const struct waiter *rank = &search->waits->ranks[index];
    const struct meeting *meeting = search->held_up[index];
    bool cannot_move = rank->standing == STANDING_GONE || waiter_is_stopped(rank) ||
                       process_lingers(rank->snapshot->process);
    if (meeting && (cannot_move || is_amid_work(search, rank) || is_a_need(search, meeting)))
        add(search, (struct origin){ORIGIN_AWAITED, rank, meeting});
    else if (rank->standing == STANDING_STALLED && !search->any_moves &&
             !process_lingers(rank->snapshot->process) && is_amid_work(search, rank))
        add(search, (struct origin){ORIGIN_ALONE, rank});
}

static void judge_meeting(struct search *search, const struct meeting *meeting)
{
    if (!meeting->waiting.count)
        return;
    const struct waiter *rank = waits_find(search->waits, meeting->waiting.ranges[0].first);
    const struct process *process = rank->snapshot->process;
    int64_t waited_ns = process->end_ns - process->stall.since_ns;
    bool is_impatient = process->facts.host.hang_after_ns > 0;
    if (meeting->unrecorded.count) {
        /* Those ranks may be hard at work. */
        if (is_a_need(search, meeting) &&
            (is_impatient || waited_ns / STALL_PATIENCE >= process->stall.limit_ns))
            add(search, (struct origin){ORIGIN_UNRECORDED, rank, meeting});
    } else if (is_impatient || !meeting->call ||
               waited_ns / SLOWEST_NS_PER_BYTE >= meeting->call->bytes) {
        add(search, (struct origin){ORIGIN_INSIDE, rank, meeting});
    }
}

/* Lower for a call that fewer ranks have made, and then for one from a line not used before. */
static int64_t conformity(const struct waiter *rank)
{
    return 2 * rank->meeting->waiting_count + (rank->meeting->fewest_uses > 0);
}

static void judge_circle(struct search *search, const struct component *circle)
{
    const struct waits *waits = search->waits;
    const size_t *members = waits->graph.order + circle->first;
    int64_t lowest = INT64_MAX;
    for (size_t i = 0; i < circle->size; i++)
        if (members[i] < waits->rank_count)
            lowest = MIN(lowest, conformity(&waits->ranks[members[i]]));
    for (size_t i = 0; i < circle->size; i++)
        if (members[i] < waits->rank_count && conformity(&waits->ranks[members[i]]) == lowest)
            add(search, (struct origin){ORIGIN_DEADLOCK, &waits->ranks[members[i]],
                                        search->held_up[members[i]]});
}

/* Of ranks that all stand still, one that is stopped or has no batch is the likely reason. */
static int tier(const struct origin *origin)
{
    if (origin->kind != ORIGIN_ALONE)
        return 0;
    return waiter_is_stopped(origin->rank) || stall_of(origin->rank)->phase == PHASE_LOADER ? 1 : 2;
}

static int by_weight(const void *left, const void *right)
{
    const struct origin *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (tier(a) != tier(b))
        return tier(a) - tier(b);
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* False if every stalled rank is stopped: then someone has paused the job. */
static bool survey(struct search *search)
{
    uint32_t flags = 0;
    bool any_waits = false;
    for (size_t i = 0; i < search->waits->rank_count; i++) {
        const struct waiter *rank = &search->waits->ranks[i];
        flags |= stall_of(rank)->flags;
        search->any_moves |= rank->standing == STANDING_MOVES;
        any_waits |= rank->standing == STANDING_STALLED && !waiter_is_stopped(rank);
    }
    search->trains = flags & STALL_TRAINS;
    search->serves = !search->trains && flags & STALL_CALLS_MODEL;
    return any_waits;
}

void origins_find(struct origins *origins, const struct waits *waits)
{
    *origins = (struct origins){0};
    struct search search = {waits, origins};
    if (!survey(&search))
        return;
    search.components = xcalloc(waits->graph.count, sizeof *search.components);
    search.held_up = xcalloc(waits->rank_count, sizeof *search.held_up);
    trace_progress(&search);
    for (size_t i = 0; i < search.component_count; i++) {
        const struct component *component = &search.components[i];
        size_t node = waits->graph.order[component->first];
        if (component->leads_on || component->excused)
            continue;
        if (component->size > 1)
            judge_circle(&search, component);
        else if (node < waits->rank_count)
            judge_rank(&search, node);
        else
            judge_meeting(&search, &waits->meetings[node - waits->rank_count]);
    }
    if (origins->count)
        qsort(origins->items, origins->count, sizeof *origins->items, by_weight);
    while (origins->count && tier(&origins->items[origins->count - 1]) > tier(origins->items))
        origins->count--;
    free(search.components);
    free(search.held_up);
}
