#include "analysis/ranks/clocks.h"

#include <stdlib.h>

#include "analysis/ranks/calls.h"
#include "analysis/ranks/merge.h"
#include "analysis/summary/summaries.h"

#define WORTH_A_NOTE_NS (10 * NS_PER_MS)
#define MOST_EARLY_NS NS_PER_SECOND
/* A link keeps a few hundred sightings anyway, so of larger summaries a sample is read. */
#define ENOUGH_BYTES (48 << 20)
#define ENOUGH_CALLS 64

struct links {
    struct link {
        uint32_t near, far; /* hosts */
        struct clock_sightings sightings;
        struct clock_curve curve;
    } * items;
    size_t count, capacity;
    struct map index;
};

static struct clock_sightings *sightings_of(struct links *links, uint32_t near, uint32_t far)
{
    uint64_t *index = map_at(&links->index, (uint64_t)near << 32 | far);
    if (!*index) {
        ARRAY_RESERVE(links->items, links->capacity, links->count + 1);
        links->items[links->count] = (struct link){near, far};
        *index = ++links->count;
    }
    return &links->items[*index - 1].sightings;
}

/* One host's part in a call. */
struct presence {
    uint64_t serial;
    int64_t last_issue_ns, first_finish_ns;
};

static void sight(struct links *links, const struct call *call, const struct team *team,
                  const struct presence *on, uint32_t near, uint32_t far)
{
    struct clock_sighting sighting = {on[near].first_finish_ns,
                                      on[far].first_finish_ns - on[near].first_finish_ns,
                                      on[far].first_finish_ns - on[far].last_issue_ns,
                                      on[near].first_finish_ns - on[near].last_issue_ns};
    /* A send may finish before its receive is issued. */
    if (call->is_pair)
        *(team->host_of[call->arrivals[0].member] == near ? &sighting.below_ns
                                                          : &sighting.above_ns) = UNBOUNDED;
    clock_sightings_add(sightings_of(links, near, far), sighting);
}

static void take_call(struct links *links, const struct call *call, const struct team *team,
                      struct presence *on)
{
    uint32_t near = UINT32_MAX;
    for (const struct arrival *at = call->arrivals; at < call->arrivals + call->count; at++) {
        uint32_t host = team->host_of[at->member];
        if (on[host].serial != call->serial)
            on[host] = (struct presence){call->serial, at->issued_ns, at->finished_ns};
        on[host].last_issue_ns = MAX(on[host].last_issue_ns, at->issued_ns);
        on[host].first_finish_ns = MIN(on[host].first_finish_ns, at->finished_ns);
        near = MIN(near, host);
    }
    for (size_t i = 0; i < call->count; i++) {
        uint32_t host = team->host_of[call->arrivals[i].member];
        if (host != near && on[host].serial) {
            sight(links, call, team, on, near, host);
            on[host].serial = 0;
        }
    }
}

/* MPI does not wait for a member that has nothing to give, and all_to_all may have such pairs. */
static bool waits_for_all(const struct call *call, const struct team *team)
{
    struct text operation = table_text(&team->operations, call->operation);
    if (call->is_pair || text_equal(operation, text_of("barrier")))
        return true;
    return call->pattern == PATTERN_ALL && !call->has_empty_part &&
           !text_equal(operation, text_of("all_to_all"));
}

/* Seconds between the ranks' starts would leave thousands of calls open on thousands of ranks. */
static void keep_abreast(struct merge *merge, const struct call *call, const struct arrival *own)
{
    if (call->finished == 1)
        call->extra[0] = (double)(own - call->arrivals);
    const struct arrival *first = &call->arrivals[(size_t)call->extra[0]];
    int64_t lead_ns = merge->lanes[first->member].lead_ns + (own->finished_ns - first->finished_ns);
    if (call->pattern == PATTERN_ALL && !call->failed && llabs(lead_ns) < UNBOUNDED)
        merge->lanes[own->member].lead_ns = lead_ns;
}

struct search {
    struct merge merge;
    struct calls calls;
};

/* The order only keeps few calls open, and a link's sightings roughly in the order of time. */
static bool may_come_early(void *context, uint32_t member, const struct beat *beat)
{
    const struct search *search = context;
    return beat->kind != BEAT_FINISH ||
           (calls_is_full(&search->calls, beat) &&
            merge_earliness_ns(&search->merge, member, beat) < MOST_EARLY_NS);
}

static void find_links(struct links *links, struct team *team, int64_t stride)
{
    /* Ranks start at about the same time, which keeps few calls open however far off a clock is. */
    int64_t *leads = xcalloc(team->count, sizeof *leads);
    for (size_t i = 0; i < team->count; i++)
        leads[i] = team->ranks[i]->begin_ns - team->ranks[0]->begin_ns;
    struct presence *presences = xcalloc(team->hosts.count, sizeof *presences);
    struct search search = {.calls = {team, 1}};
    merge_open(
        &search.merge, team,
        (struct merge_rules){LAP_CALLS, {0, INT64_MAX, stride}, may_come_early, &search, leads});
    uint32_t member;
    for (const struct beat *beat; (beat = merge_next(&search.merge, &member));) {
        struct arrival *own;
        const struct call *call = calls_take(&search.calls, member, beat, &own);
        if (call && call->has_just_filled)
            merge_wake(&search.merge, call);
        if (!call || beat->kind != BEAT_FINISH)
            continue;
        keep_abreast(&search.merge, call, own);
        if (call_is_complete(call) && waits_for_all(call, team))
            take_call(links, call, team, presences);
    }
    merge_close(&search.merge);
    calls_free(&search.calls);
    free(presences);
    free(leads);
}

static uint64_t error_through(const struct node_clock *known, const struct link *link)
{
    return known->ahead.error_ns < 0 || link->curve.error_ns < 0
               ? UINT64_MAX - 1
               : (uint64_t)known->ahead.error_ns + (uint64_t)link->curve.error_ns;
}

static void align_through(struct clocks *clocks, const struct link *link)
{
    bool forwards = clocks->nodes[link->near].is_aligned;
    const struct node_clock *known = &clocks->nodes[forwards ? link->near : link->far];
    struct node_clock *node = &clocks->nodes[forwards ? link->far : link->near];
    /* The link's times are on its near clock. */
    int64_t near_ahead_ns = known->ahead.offsets_ns[0] - (forwards ? 0 : link->curve.offsets_ns[0]);
    node->ahead = (struct clock_curve){link->curve.begin_ns - near_ahead_ns,
                                       link->curve.end_ns - near_ahead_ns};
    for (size_t i = 0; i < CLOCK_KNOTS; i++)
        node->ahead.offsets_ns[i] =
            clock_curve_at(&known->ahead, clock_curve_knot(&node->ahead, i)) +
            (forwards ? 1 : -1) * link->curve.offsets_ns[i];
    uint64_t error_ns = error_through(known, link);
    node->ahead.error_ns = error_ns > UNBOUNDED ? -1 : (int64_t)error_ns;
    node->calls = link->sightings.calls;
    node->is_aligned = true;
}

/* Each node is reached from the reference along the links that add up to the least error. */
static void align_nodes(struct clocks *clocks, const struct links *links)
{
    for (;;) {
        const struct link *best = NULL;
        uint64_t least = UINT64_MAX;
        for (size_t i = 0; i < links->count; i++) {
            const struct link *link = &links->items[i];
            const struct node_clock *near = &clocks->nodes[link->near],
                                    *far = &clocks->nodes[link->far];
            uint64_t error_ns = error_through(near->is_aligned ? near : far, link);
            if (near->is_aligned != far->is_aligned && error_ns < least) {
                best = link;
                least = error_ns;
            }
        }
        if (!best)
            return;
        align_through(clocks, best);
    }
}

static void note_clocks(const struct clocks *clocks, struct notes *notes)
{
    const struct node_clock *worst = clocks->nodes, *loose = NULL;
    int64_t loose_count = 0;
    for (const struct node_clock *node = clocks->nodes; node < clocks->nodes + clocks->count;
         node++) {
        if (!node->is_aligned && !loose_count++)
            loose = node;
        if (llabs(node_clock_offset_ns(node)) > llabs(node_clock_offset_ns(worst)))
            worst = node;
    }
    int64_t offset_ns = node_clock_offset_ns(worst);
    if (llabs(offset_ns) >= MAX(WORTH_A_NOTE_NS, worst->ahead.error_ns))
        notes_add(notes, "The clock of %s is %s %s that of %s; all times are corrected for it.",
                  worst->host, duration_label(llabs(offset_ns)).text,
                  offset_ns > 0 ? "ahead of" : "behind", clocks->nodes->host);
    if (loose)
        notes_add(notes,
                  "No finished collective links %s%s with %s, so times there are on the node's own "
                  "clock.",
                  loose->host, loose_count > 1 ? " and other nodes" : "", clocks->nodes->host);
}

/* Whether every node has been seen often enough. */
static bool align_by_sample(struct clocks *clocks, struct team *team, int64_t stride)
{
    struct links links = {0};
    find_links(&links, team, stride);
    for (size_t i = 0; i < links.count; i++) {
        links.items[i].curve = clock_fit(&links.items[i].sightings);
        free(links.items[i].sightings.items);
    }
    for (size_t i = 0; i < clocks->count; i++)
        clocks->nodes[i].is_aligned = i == 0;
    align_nodes(clocks, &links);
    free(links.items);
    map_free(&links.index);
    bool is_enough = true;
    for (size_t i = 1; i < clocks->count; i++)
        is_enough &= clocks->nodes[i].is_aligned && clocks->nodes[i].calls >= ENOUGH_CALLS;
    return is_enough;
}

void clocks_estimate(struct clocks *clocks, struct source *source)
{
    struct team team;
    team_init(&team, source, &SELECT_EVERYTHING);
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            team_add(&team, &source->processes[i]);
    *clocks = (struct clocks){0};
    if (team.hosts.count > 1) {
        *clocks =
            (struct clocks){xcalloc(team.hosts.count, sizeof *clocks->nodes), team.hosts.count};
        for (uint32_t i = 0; i < clocks->count; i++)
            text_copy(clocks->nodes[i].host, sizeof clocks->nodes[i].host,
                      table_text(&team.hosts, i));
        int64_t stride =
            1 + summaries_size(source_summaries(source, &team.selection)) / ENOUGH_BYTES;
        if (!align_by_sample(clocks, &team, stride) && stride > 1)
            align_by_sample(clocks, &team, 1);
        note_clocks(clocks, &source->notes);
    }
    team_free(&team);
}

int64_t node_clock_offset_ns(const struct node_clock *node)
{
    return node->ahead.offsets_ns[CLOCK_KNOTS / 2];
}

double node_clock_drift(const struct node_clock *node)
{
    const struct clock_curve *curve = &node->ahead;
    if (curve->end_ns == curve->begin_ns)
        return 0;
    return (double)(curve->offsets_ns[CLOCK_KNOTS - 1] - curve->offsets_ns[0]) /
           (double)(curve->end_ns - curve->begin_ns);
}

void clocks_free(struct clocks *clocks)
{
    free(clocks->nodes);
}
