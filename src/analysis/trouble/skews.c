#include "analysis/trouble/skews.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/median.h"

#define CALLS_KEPT 32
#define EVENTS_AT_START 200000
#define LAST_STRETCH_NS (10 * NS_PER_SECOND)
/* Nodes that began further apart than this are taken to differ in their clocks. */
#define LATEST_START_NS (60 * NS_PER_SECOND)

struct node {
    const struct process *rank;
    struct skew skew;
};

/* Members finish these at about the same time. */
struct finishes {
    struct {
        uint64_t call;
        int64_t time_ns;
    } items[CALLS_KEPT];
    size_t count; /* ever: the newest take the place of the oldest */
};

static void take(struct finishes *finishes, const struct event *event)
{
    const struct collective *call = &event->collective;
    if (event->kind != EVENT_COLLECTIVE || call->stage != COLLECTIVE_FINISHED || call->failed ||
        call->pattern != PATTERN_ALL || call->time_is_doubtful)
        return;
    uint64_t key[] = {text_hash(call->group), text_hash(call->members), (uint64_t)call->sequence};
    size_t slot = finishes->count++ % CALLS_KEPT;
    finishes->items[slot].call = text_hash((struct text){(const char *)key, sizeof key});
    finishes->items[slot].time_ns = event->time_ns;
}

static void read_first(struct finishes *finishes, struct source *source, const struct process *rank)
{
    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, rank, &everything);
    struct event event;
    for (int i = 0;
         i < EVENTS_AT_START && finishes->count < CALLS_KEPT && cursor->next(cursor, &event); i++)
        take(finishes, &event);
    cursor->close(cursor);
}

static void read_last(struct finishes *finishes, struct source *source, const struct process *rank)
{
    int64_t last_ns = rank->stall.since_ns ?: rank->ending.lost_peer_ns ?: rank->end_ns;
    struct selection wanted = {.from_ns = saturating_add(last_ns, -LAST_STRETCH_NS),
                               .to_ns = saturating_add(last_ns, NS_PER_SECOND),
                               .skips_old_files = true};
    struct cursor *cursor = source->read(source, rank, &wanted);
    for (struct event event; cursor->next(cursor, &event) && event.time_ns <= wanted.to_ns;)
        take(finishes, &event);
    cursor->close(cursor);
}

/* Each node that has been measured lends its calls to those after it. */
static bool measure(struct node *nodes, size_t count, struct source *source,
                    void (*read)(struct finishes *, struct source *, const struct process *))
{
    struct map finished_at = {0};
    bool is_complete = true;
    for (struct node *node = nodes; node < nodes + count; node++) {
        struct finishes finishes = {.count = 0};
        read(&finishes, source, node->rank);
        int64_t leads[CALLS_KEPT];
        size_t kept = MIN(finishes.count, CALLS_KEPT), shared = 0;
        for (size_t i = 0; i < kept; i++) {
            const uint64_t *time = map_find(&finished_at, finishes.items[i].call);
            if (time)
                leads[shared++] = saturating_add(finishes.items[i].time_ns, -(int64_t)*time);
        }
        if (shared && !node->skew.is_measured)
            node->skew = (struct skew){median_of_few(leads, shared), true};
        for (size_t i = 0; node->skew.is_measured && i < kept; i++)
            if (!map_find(&finished_at, finishes.items[i].call) &&
                time_is_plausible(skew_undo(node->skew, finishes.items[i].time_ns)))
                *map_at(&finished_at, finishes.items[i].call) =
                    (uint64_t)skew_undo(node->skew, finishes.items[i].time_ns);
        is_complete &= node->skew.is_measured;
    }
    map_free(&finished_at);
    return is_complete;
}

struct skew *skews_estimate(struct source *source)
{
    struct table hosts = {0};
    struct node *nodes = xcalloc(source->process_count, sizeof *nodes);
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *rank = &source->processes[i];
        size_t known = hosts.count;
        if (rank->role != ROLE_RANK || table_add(&hosts, text_of(rank->host)) < known)
            continue;
        int64_t later_ns = known ? rank->begin_ns - nodes->rank->begin_ns : 0;
        nodes[known] =
            (struct node){rank, {llabs(later_ns) > LATEST_START_NS ? later_ns : 0, !known}};
    }
    /* Clocks drift, so the last calls are best. A half copied node has only the first in common. */
    if (hosts.count > 1 && !measure(nodes, hosts.count, source, read_last))
        measure(nodes, hosts.count, source, read_first);
    struct skew *skews = xcalloc(source->process_count, sizeof *skews);
    for (size_t i = 0; i < source->process_count; i++) {
        uint32_t host = table_find(&hosts, text_of(source->processes[i].host));
        if (host != TABLE_MISSING)
            skews[i] = nodes[host].skew;
    }
    free(nodes);
    table_free(&hosts);
    return skews;
}
