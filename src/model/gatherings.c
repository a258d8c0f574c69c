#include "model/gatherings.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

#define NONE SIZE_MAX
/* Ranks of one attempt begin and end about this far apart. */
#define SLACK_NS NS_PER_SECOND
/* How many gatherings a round is tried against, on either side. */
#define REACH 16
/* A pair of rounds scores 1, and up to 1 more for how well their times agree. */
#define SCORE_FOR_RESTART_COUNT 0.25
#define SCORE_FOR_TRUSTING_THE_CLOCK 0.5

struct node {
    int64_t ahead_ns;
    bool is_known;
};

/* The rounds of one node and family, as indexes. */
struct sequence {
    const size_t *rounds;
    size_t count;
    uint32_t node, family;
    bool is_known;
};

struct matcher {
    struct gatherings *gatherings;
    const struct round *rounds;
    struct node *nodes;
    size_t *nodes_in; /* by family */
    size_t *line;     /* the gatherings of the family in hand, by begin */
    size_t line_size, trial;
    struct map taken; /* by gathering and lowest rank */
};

static uint64_t pair(size_t gathering, int64_t number)
{
    return (uint64_t)gathering << 32 | (uint32_t)number;
}

size_t gatherings_round_at(const struct gatherings *gatherings, size_t gathering, uint32_t node)
{
    const uint64_t *round = map_find(&gatherings->round_at, pair(gathering, node));
    return round ? *round : NO_ROUND;
}

static bool is_bare_launcher(const struct round *round)
{
    return round->lead->facts.role == ROLE_LAUNCHER;
}

/* Nodes may know one address by different names. */
static bool ports_differ(const char *ours, const char *theirs)
{
    ours = strrchr(ours, ':');
    theirs = strrchr(theirs, ':');
    return ours && theirs && strcmp(ours, theirs) != 0;
}

static bool fits(const struct matcher *matcher, const struct round *round, size_t index,
                 bool clock_is_trusted)
{
    const struct round *other = matcher->gatherings->items[index].first;
    const struct process_facts *ours = &round->lead->facts, *theirs = &other->lead->facts;
    bool both_know = round_knows_its_world(round) && round_knows_its_world(other);
    bool is_taken = map_find(&matcher->taken, pair(index, ours->rank));
    if (round->kinship == KIN_BY_START && !both_know)
        return true;
    if (is_bare_launcher(round) != is_bare_launcher(other) && round->kinship == KIN_BY_JOB)
        return clock_is_trusted || ours->world_size > 1 || theirs->world_size > 1;
    if (ours->world_size > 1 && theirs->world_size > 1)
        return !is_taken && ours->world_size == theirs->world_size &&
               !ports_differ(ours->rendezvous, theirs->rendezvous);
    if (round->kinship == KIN_BY_RANKS)
        return clock_is_trusted && !is_taken;
    return clock_is_trusted || (!is_taken && ours->rank >= 0 && theirs->rank >= 0);
}

/* The share of their time that both have; 0 or less if they lie apart. */
static double coincidence(const struct round *round, int64_t ahead_ns,
                          const struct gathering *gathering)
{
    double begin = (double)round->begin_ns - (double)ahead_ns - (double)gathering->begin_ns;
    double end = begin + MAX((double)round->end_ns - (double)round->begin_ns, 0);
    double length = MAX((double)gathering->end_ns - (double)gathering->begin_ns, 0);
    return (MIN(end, length) - MAX(begin, 0) + 2.0 * SLACK_NS) /
           (MAX(end, length) - MIN(begin, 0) + 2.0 * SLACK_NS);
}

static size_t place_in_line(const struct matcher *matcher, int64_t begin_ns)
{
    size_t low = 0, high = matcher->line_size;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (matcher->gatherings->items[matcher->line[middle]].begin_ns <= begin_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Pairs the rounds off as if their clock were so far ahead, and gives the score. */
static double try_offset(struct matcher *matcher, const struct sequence *sequence, int64_t ahead_ns)
{
    struct gatherings *all = matcher->gatherings;
    bool is_trusted = ahead_ns == matcher->nodes[sequence->node].ahead_ns;
    double total = 0;
    matcher->trial++;
    for (const size_t *at = sequence->rounds; at < sequence->rounds + sequence->count; at++) {
        const struct round *round = &matcher->rounds[*at];
        size_t place = place_in_line(matcher, saturating_add(round->begin_ns, -ahead_ns));
        double best = 0;
        all->of[*at] = NONE;
        for (size_t i = place - MIN(place, REACH); i < MIN(place + REACH, matcher->line_size);
             i++) {
            const struct gathering *gathering = &all->items[matcher->line[i]];
            double share = coincidence(round, ahead_ns, gathering);
            double score = 1 + share +
                           SCORE_FOR_RESTART_COUNT * (round->lead->facts.restart ==
                                                      gathering->first->lead->facts.restart);
            if (share > 0 && score > best && gathering->trial != matcher->trial &&
                fits(matcher, round, matcher->line[i], is_trusted)) {
                best = score;
                all->of[*at] = matcher->line[i];
            }
        }
        if (all->of[*at] != NONE)
            all->items[all->of[*at]].trial = matcher->trial;
        total += best;
    }
    return total + (is_trusted && total > 0 ? SCORE_FOR_TRUSTING_THE_CLOCK : 0);
}

/* Its first round may be any of the first gatherings, or its last any of the last. */
static int64_t best_offset(struct matcher *matcher, const struct sequence *sequence)
{
    int64_t best_ns = matcher->nodes[sequence->node].ahead_ns;
    double best = try_offset(matcher, sequence, best_ns);
    for (size_t i = 0; i < 2 * MIN(matcher->line_size, REACH); i++) {
        bool from_start = i % 2;
        size_t round = sequence->rounds[from_start ? 0 : sequence->count - 1];
        size_t gathering = matcher->line[from_start ? i / 2 : matcher->line_size - 1 - i / 2];
        int64_t ahead_ns = saturating_add(matcher->rounds[round].begin_ns,
                                          -matcher->gatherings->items[gathering].begin_ns);
        double score = try_offset(matcher, sequence, ahead_ns);
        if (score > best) {
            best = score;
            best_ns = ahead_ns;
        }
    }
    return best_ns;
}

static size_t add_gathering(struct matcher *matcher, const struct round *round, int64_t ahead_ns)
{
    struct gatherings *all = matcher->gatherings;
    all->items[all->count] = (struct gathering){round, saturating_add(round->begin_ns, -ahead_ns),
                                                saturating_add(round->end_ns, -ahead_ns)};
    size_t place = place_in_line(matcher, all->items[all->count].begin_ns);
    memmove(matcher->line + place + 1, matcher->line + place,
            (matcher->line_size++ - place) * sizeof *matcher->line);
    return matcher->line[place] = all->count++;
}

static void join(struct matcher *matcher, size_t index, size_t gathering, int64_t ahead_ns)
{
    struct gatherings *all = matcher->gatherings;
    const struct round *round = &matcher->rounds[index];
    all->of[index] = gathering;
    all->ahead_ns[index] = ahead_ns;
    all->items[gathering].rank_count += round->rank_count;
    *map_at(&all->round_at, pair(gathering, round->node)) = index;
    if (!is_bare_launcher(round))
        map_at(&matcher->taken, pair(gathering, round->lead->facts.rank));
}

static void place_sequence(struct matcher *matcher, const struct sequence *sequence)
{
    int64_t ahead_ns = best_offset(matcher, sequence);
    try_offset(matcher, sequence, ahead_ns);
    for (const size_t *at = sequence->rounds; at < sequence->rounds + sequence->count; at++) {
        size_t gathering = matcher->gatherings->of[*at];
        if (gathering == NONE)
            gathering = add_gathering(matcher, &matcher->rounds[*at], ahead_ns);
        join(matcher, *at, gathering, ahead_ns);
    }
    struct node *node = &matcher->nodes[sequence->node];
    if (!node->is_known && matcher->nodes_in[sequence->family] > 1)
        *node = (struct node){ahead_ns, true};
}

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int by_family_and_node(const void *left, const void *right, void *rounds)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    const struct round *ours = (struct round *)rounds + a, *theirs = (struct round *)rounds + b;
    return compare_sizes(ours->family, theirs->family)
               ?: compare_sizes(ours->node, theirs->node) ?: compare_sizes(a, b);
}

/* Families with many nodes go first, as they tell the most about clocks. */
static int by_width(const void *left, const void *right, void *nodes_in)
{
    const struct sequence *a = left, *b = right;
    return compare_sizes(((size_t *)nodes_in)[b->family], ((size_t *)nodes_in)[a->family])
               ?: compare_sizes(a->family, b->family);
}

/* The first node of a family sets the pattern for the others. */
static int by_worth_as_a_pattern(const void *left, const void *right, void *rounds)
{
    const struct sequence *a = left, *b = right;
    return is_bare_launcher((struct round *)rounds + a->rounds[0]) -
                   is_bare_launcher((struct round *)rounds + b->rounds[0])
               ?: b->is_known - a->is_known
                      ?: compare_sizes(b->count, a->count) ?: compare_sizes(a->node, b->node);
}

static bool lacks_ranks(const struct gathering *gathering)
{
    return gathering->rank_count < gathering->first->lead->facts.world_size;
}

/* Without a job id, a launch that has no rank yet joins one that runs, or that had a gap. */
static void place_bare_launcher(struct matcher *matcher, size_t index, size_t searched)
{
    const struct gatherings *all = matcher->gatherings;
    const struct round *round = &matcher->rounds[index];
    int64_t ahead_ns = matcher->nodes[round->node].ahead_ns;
    for (size_t i = searched; i-- > searched - MIN(searched, REACH);) {
        const struct gathering *gathering = &all->items[i];
        bool coincides = coincidence(round, ahead_ns, gathering) > 0;
        if (round_knows_its_world(gathering->first) &&
            gatherings_round_at(all, i, round->node) == NO_ROUND &&
            ((coincides && lacks_ranks(gathering)) || (!round->ended && !gathering->first->ended)))
            return join(matcher, index, i,
                        coincides ? ahead_ns
                                  : saturating_add(round->begin_ns, -gathering->begin_ns));
    }
    matcher->line_size = 0;
    join(matcher, index, add_gathering(matcher, round, ahead_ns), ahead_ns);
}

static bool is_a_stray(const struct round *round)
{
    return is_bare_launcher(round) && round->kinship == KIN_BY_RANKS && round->lead->facts.rank < 0;
}

/* Gives their number. They point into `order`. */
static size_t find_sequences(struct matcher *matcher, size_t round_count, size_t *order,
                             struct sequence *sequences)
{
    size_t size = 0, count = 0;
    for (size_t i = 0; i < round_count; i++)
        if (!is_a_stray(&matcher->rounds[i]))
            order[size++] = i;
    qsort_r(order, size, sizeof *order, by_family_and_node, (void *)matcher->rounds);
    for (size_t i = 0; i < size; i++) {
        const struct round *round = &matcher->rounds[order[i]];
        if (!count || sequences[count - 1].node != round->node ||
            sequences[count - 1].family != round->family) {
            sequences[count++] = (struct sequence){order + i, 0, round->node, round->family};
            matcher->nodes_in[round->family]++;
        }
        sequences[count - 1].count++;
    }
    qsort_r(sequences, count, sizeof *sequences, by_width, matcher->nodes_in);
    return count;
}

static void place_family(struct matcher *matcher, struct sequence *sequences, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sequences[i].is_known = matcher->nodes[sequences[i].node].is_known;
    qsort_r(sequences, count, sizeof *sequences, by_worth_as_a_pattern, (void *)matcher->rounds);
    matcher->line_size = 0;
    for (size_t i = 0; i < count; i++)
        place_sequence(matcher, &sequences[i]);
}

void gatherings_find(struct gatherings *gatherings, const struct rounds *rounds)
{
    size_t count = rounds->count;
    *gatherings = (struct gatherings){xcalloc(count, sizeof *gatherings->items), 0,
                                      xcalloc(count, sizeof *gatherings->of),
                                      xcalloc(count, sizeof *gatherings->ahead_ns)};
    struct matcher matcher = {gatherings, rounds->items,
                              xcalloc(rounds->node_count, sizeof *matcher.nodes),
                              xcalloc(rounds->family_count, sizeof *matcher.nodes_in),
                              xcalloc(count, sizeof *matcher.line)};
    size_t *order = xcalloc(count, sizeof *order);
    struct sequence *sequences = xcalloc(count, sizeof *sequences);
    size_t sequence_count = find_sequences(&matcher, count, order, sequences);
    for (size_t i = 0, width; i < sequence_count; i += width) {
        width = matcher.nodes_in[sequences[i].family];
        place_family(&matcher, sequences + i, width);
    }
    for (size_t i = 0, searched = gatherings->count; i < count; i++)
        if (is_a_stray(&rounds->items[i]))
            place_bare_launcher(&matcher, i, searched);
    free(sequences);
    free(order);
    free(matcher.nodes);
    free(matcher.nodes_in);
    free(matcher.line);
    map_free(&matcher.taken);
}

void gatherings_free(struct gatherings *gatherings)
{
    free(gatherings->items);
    free(gatherings->of);
    free(gatherings->ahead_ns);
    map_free(&gatherings->round_at);
}
