/* A slow link holds up every member of a call alike. Only other groups can tell whose it is. */
#include <stdlib.h>

#include "analysis/speed/searches.h"
#include "base/quantile.h"

#define SLOW_FACTOR 3
#define LEAST_DELAY_NS (500 * NS_PER_US)
#define FEWEST_SAMPLES 6

enum verdict { UNJUDGED, SOUND, SLOW };

struct judged_route {
    enum verdict verdict;
    double usual_ns, seen_ns;
    int64_t first_step;
};

static bool is_pair(const struct route *route)
{
    return route->key.sender != NO_MEMBER;
}

/* Routes of one kind should be equally fast. */
static uint64_t kind_of(const struct team *team, const struct route *route)
{
    const struct route_key *key = &route->key;
    const struct group *group = &team->groups[key->group];
    uint64_t words[] = {key->operation, key->size_class, is_pair(route) ? 0 : group->size,
                        is_pair(route) ? team->host_of[key->sender] != team->host_of[key->receiver]
                                       : group->hosts};
    return text_hash((struct text){(const char *)words, sizeof words});
}

static double median_from(const struct route *route, size_t first)
{
    double values[ROUTE_SAMPLES];
    for (size_t i = first; i < route->sample_count; i++)
        values[i - first] = (double)route->samples[i].ns;
    return quantile(values, route->sample_count - first, 0.5);
}

/* Slow if nearly all of its samples from some step on are. */
static struct judged_route judge(const struct route *route, double usual_ns)
{
    double limit_ns = MAX(SLOW_FACTOR * usual_ns, usual_ns + LEAST_DELAY_NS);
    size_t first = route->sample_count;
    int sum = 0, best = 0;
    for (size_t i = route->sample_count; i-- > 0;) {
        sum += (double)route->samples[i].ns > limit_ns ? 1 : -3;
        first = sum > best ? i : first;
        best = MAX(best, sum);
    }
    if (best < FEWEST_SAMPLES)
        return (struct judged_route){
            (double)route_median_ns(route) < (usual_ns + limit_ns) / 2 ? SOUND : UNJUDGED};
    return (struct judged_route){SLOW, usual_ns, median_from(route, first),
                                 route->samples[first].step};
}

static void judge_all(const struct pace *pace, struct judged_route *judged)
{
    const struct routes *routes = &pace->routes;
    struct map fastest = {0}, counts = {0};
    for (size_t i = 0; i < routes->keys.count; i++) {
        const struct route *route = &routes->items[i];
        if (route->sample_count < FEWEST_SAMPLES)
            continue;
        uint64_t kind = kind_of(&pace->team, route), *ns = map_at(&fastest, kind);
        uint64_t own_ns = (uint64_t)median_from(route, route->sample_count - FEWEST_SAMPLES);
        own_ns = MAX(own_ns, (uint64_t)route_median_ns(route));
        *ns = ++*map_at(&counts, kind) == 1 ? own_ns : MIN(*ns, own_ns);
    }
    for (size_t i = 0; i < routes->keys.count; i++) {
        const struct route *route = &routes->items[i];
        uint64_t kind = kind_of(&pace->team, route);
        if (route->sample_count >= FEWEST_SAMPLES && *map_at(&counts, kind) > 1)
            judged[i] = judge(route, (double)*map_at(&fastest, kind));
    }
    map_free(&fastest);
    map_free(&counts);
}

static size_t members_of(const struct team *team, const struct route *route,
                         const uint32_t **members)
{
    const struct group *group = &team->groups[route->key.group];
    *members = is_pair(route) ? &route->key.sender : group->members;
    return is_pair(route) ? 2 : group->count;
}

/* The suspects are those on the most slow routes, and of these, on the fewest sound ones. */
static void name_suspects(struct fault *fault, const struct pace *pace,
                          const struct judged_route *judged)
{
    const struct team *team = &pace->team;
    int64_t *scores = xcalloc(team->count, sizeof *scores), highest = 0;
    for (size_t i = 0; i < pace->routes.keys.count; i++) {
        const uint32_t *members;
        size_t count = members_of(team, &pace->routes.items[i], &members);
        for (size_t at = 0; at < count && judged[i].verdict != UNJUDGED; at++)
            scores[members[at]] += judged[i].verdict == SLOW ? 1 << 20 : -1;
    }
    for (size_t member = 0; member < team->count; member++)
        highest = MAX(highest, scores[member]);
    for (uint32_t member = 0; member < team->count; member++)
        if ((fault->members[member] = scores[member] == highest))
            fault->worst = member;
    free(scores);
}

static void add_fault(struct faults *faults, const struct pace *pace,
                      const struct judged_route *judged)
{
    struct fault *fault = faults_add(faults, pace, FAULT_LINK);
    fault->cause = CAUSE_NETWORK;
    fault->routes = xcalloc(pace->routes.keys.count, sizeof *fault->routes);
    fault->transfer_share = xcalloc(pace->sheet.count, sizeof *fault->transfer_share);
    int64_t first_step = INT64_MAX;
    for (size_t i = 0; i < pace->routes.keys.count; i++) {
        if (!(fault->routes[i] = judged[i].verdict == SLOW))
            continue;
        double calls = (double)pace->routes.items[i].count;
        fault->seen.of[MEASURE_TRANSFER] += (float)(judged[i].seen_ns * calls);
        fault->usual.of[MEASURE_TRANSFER] += (float)(judged[i].usual_ns * calls);
        fault->steps += calls;
        first_step = MIN(first_step, judged[i].first_step);
    }
    for (size_t row = 0; row < pace->sheet.count; row++)
        if ((fault->rows[row] = pace->sheet.rows[row].step >= first_step))
            fault->transfer_share[row] =
                1 - fault->usual.of[MEASURE_TRANSFER] / fault->seen.of[MEASURE_TRANSFER];
    name_suspects(fault, pace, judged);
}

void find_slow_links(struct faults *faults, const struct pace *pace)
{
    struct judged_route *judged = xcalloc(pace->routes.keys.count, sizeof *judged);
    judge_all(pace, judged);
    bool any = false;
    for (size_t i = 0; i < pace->routes.keys.count; i++)
        any |= judged[i].verdict == SLOW;
    if (any)
        add_fault(faults, pace, judged);
    free(judged);
}
