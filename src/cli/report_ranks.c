#include "cli/report_ranks.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/ranks/aligned.h"
#include "base/grid.h"

const struct member_pace *report_pace_of(const struct overview *overview,
                                         const struct process *rank)
{
    const struct pace *pace = &overview->speed.pace;
    uint32_t member = team_member(&pace->team, rank->rank);
    return member != NO_MEMBER && pace->members[member].steps ? &pace->members[member] : NULL;
}

static int by_total_time(const void *left, const void *right)
{
    const struct route *a = left, *b = right;
    return a->total_ns != b->total_ns ? (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns)
                                      : memcmp(&a->key, &b->key, sizeof a->key);
}

static struct route *sorted_routes(const struct routes *routes)
{
    struct route *sorted = xcalloc(routes->keys.count, sizeof *sorted);
    for (size_t i = 0; i < routes->keys.count; i++)
        sorted[i] = routes->items[i];
    qsort(sorted, routes->keys.count, sizeof *sorted, by_total_time);
    return sorted;
}

static int64_t rank_of(const struct team *team, uint32_t member)
{
    return member == NO_MEMBER ? -1 : team->ranks[member]->rank;
}

static int64_t bytes_per_second(const struct route *route)
{
    return (int64_t)MIN(route_bandwidth(route), 1e18);
}

static void write_route(const struct team *team, const struct route *route, struct json *json)
{
    const struct group *group = &team->groups[route->key.group];
    json_begin_object(json, NULL);
    json_string(json, "group", group->name);
    json_string(json, "members", group->ranks_text);
    json_text(json, "operation", table_text(&team->operations, route->key.operation));
    json_optional(json, "sender", rank_of(team, route->key.sender));
    json_optional(json, "receiver", rank_of(team, route->key.receiver));
    json_integer(json, "count", route->count);
    json_optional(json, "mean_bytes", route->has_sizes ? route->bytes / route->count : -1);
    json_integer(json, "median_transfer_ns", route_median_ns(route));
    json_optional(json, "bytes_per_second", route->has_sizes ? bytes_per_second(route) : -1);
    json_end_object(json);
}

static void write_clock(const struct node_clock *node, struct json *json)
{
    json_begin_object(json, NULL);
    json_string(json, "host", node->host);
    json_bool(json, "aligned", node->is_aligned);
    if (node->is_aligned) {
        json_integer(json, "offset_ns", node_clock_offset_ns(node));
        json_thousandths(json, "drift_ppm",
                         (int64_t)MAX(MIN(node_clock_drift(node) * 1e9, 1e12), -1e12));
        json_optional(json, "error_ns", node->ahead.error_ns);
    }
    json_end_object(json);
}

void report_ranks_as_json(const struct overview *overview, struct json *json)
{
    const struct pace *pace = &overview->speed.pace;
    struct route *routes = sorted_routes(&pace->routes);
    json_begin_array(json, "communication");
    for (size_t i = 0; i < pace->routes.keys.count; i++)
        write_route(&pace->team, &routes[i], json);
    json_end_array(json);
    free(routes);
    struct clocks clocks = source_clocks(overview->source);
    json_begin_array(json, "clocks");
    for (size_t i = 0; i < clocks.count; i++)
        write_clock(&clocks.nodes[i], json);
    json_end_array(json);
}

static void describe_uses(const struct overview *overview, struct buffer *out)
{
    int64_t uses[STEP_USE_COUNT] = {0}, all_ns = 0;
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct member_pace *pace = report_pace_of(overview, overview->ranks[i].process);
        for (int use = 0; pace && use < STEP_USE_COUNT; use++) {
            uses[use] = saturating_add(uses[use], pace->use_ns[use]);
            all_ns = saturating_add(all_ns, pace->use_ns[use]);
        }
    }
    struct label shares[STEP_USE_COUNT];
    for (int use = 0; use < STEP_USE_COUNT; use++)
        shares[use] = uses[use] ? share_label(uses[use], all_ns) : (struct label){"0%"};
    if (all_ns)
        buffer_printf(out,
                      "Of a step, %s is compute, %s communication, %s both at once and %s idle.\n",
                      shares[STEP_USE_COMPUTE].text, shares[STEP_USE_COMMUNICATION].text,
                      shares[STEP_USE_OVERLAP].text, shares[STEP_USE_IDLE].text);
}

static void describe_routes(const struct pace *pace, size_t shown, struct buffer *out)
{
    static const char *const headings[] = {"collective", "ranks",    "calls",
                                           "size",       "transfer", "bandwidth"};
    struct route *routes = sorted_routes(&pace->routes);
    struct grid grid = {"llrrrr"};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    for (const struct route *route = routes; route < routes + MIN(pace->routes.keys.count, shown);
         route++) {
        grid_add_text(&grid, table_text(&pace->team.operations, route->key.operation));
        if (route->key.sender == NO_MEMBER)
            grid_add(&grid, "%.20s%s", pace->team.groups[route->key.group].ranks_text,
                     strlen(pace->team.groups[route->key.group].ranks_text) > 20 ? "..." : "");
        else
            grid_add(&grid, "%" PRId64 " to %" PRId64, rank_of(&pace->team, route->key.sender),
                     rank_of(&pace->team, route->key.receiver));
        grid_add(&grid, "%s", count_label(route->count).text);
        grid_add(&grid, "%s",
                 route->has_sizes ? bytes_label(route->bytes / route->count).text : "-");
        grid_add(&grid, "%s", duration_label(route_median_ns(route)).text);
        if (route->has_sizes)
            grid_add(&grid, "%s/s", bytes_label(bytes_per_second(route)).text);
        else
            grid_add(&grid, "-");
    }
    grid_finish(&grid, out);
    if (pace->routes.keys.count > shown)
        buffer_printf(out, "... and %zu more: see --json.\n", pace->routes.keys.count - shown);
    free(routes);
}

static void describe_clocks(struct clocks clocks, struct buffer *out)
{
    int64_t error_ns = 0;
    size_t aligned = 0;
    for (size_t i = 0; i < clocks.count; i++) {
        int64_t own_ns = clocks.nodes[i].ahead.error_ns;
        aligned += clocks.nodes[i].is_aligned;
        error_ns = own_ns < 0 || error_ns < 0 ? -1 : MAX(error_ns, own_ns);
    }
    if (aligned > 1 && error_ns >= 0)
        buffer_printf(out, "The clocks of %zu nodes are aligned to within %s.\n", aligned,
                      duration_label(error_ns).text);
    else if (aligned > 1)
        buffer_printf(out,
                      "The clocks of %zu nodes are aligned, some by one-way traffic, which bounds "
                      "no error.\n",
                      aligned);
}

void report_ranks_as_text(const struct overview *overview, const struct report_rows *rows,
                          struct buffer *out)
{
    if (overview->speed.pace.routes.keys.count) {
        report_rows_gap(rows, out);
        describe_uses(overview, out);
        describe_routes(&overview->speed.pace, rows->layout.routes, out);
    }
    describe_clocks(source_clocks(overview->source), out);
}
