#include "analysis/ranks/routes.h"

#include <stdlib.h>

#include "base/quantile.h"

#define MAX_ROUTES 32768
#define KEY(key) ((struct text){(const char *)&(key), sizeof(key)})

static struct route_key key_of(const struct call *call)
{
    return (struct route_key){
        call->group, call->operation, call->is_pair ? call->arrivals[0].member : NO_MEMBER,
        call->is_pair ? call->arrivals[1].member : NO_MEMBER,
        call->bytes > 0 ? 64 - (uint32_t)__builtin_clzll((uint64_t)call->bytes) : 0};
}

uint32_t routes_find(const struct routes *routes, const struct call *call)
{
    struct route_key key = key_of(call);
    return table_find(&routes->keys, KEY(key));
}

/* Where all need the result, the first to have it shows the transfer; the rest woke up later. */
static int64_t transfer_ns(const struct call *call)
{
    int64_t begin_ns = call->last_issue_ns, first_ns = INT64_MAX, last_ns = 0;
    for (const struct arrival *at = call->arrivals; at < call->arrivals + call->count; at++) {
        begin_ns = MAX(begin_ns, at->started_ns);
        first_ns = MIN(first_ns, at->finished_ns);
        last_ns = MAX(last_ns, at->finished_ns);
    }
    int64_t end_ns = call->is_pair                  ? call->arrivals[1].finished_ns
                     : call->pattern == PATTERN_ALL ? first_ns
                                                    : last_ns;
    return MAX(end_ns - begin_ns, 1);
}

void routes_add(struct routes *routes, const struct call *call, int64_t step)
{
    struct route_key key = key_of(call);
    if (routes->keys.count == MAX_ROUTES && routes_find(routes, call) == NO_ROUTE)
        return;
    uint32_t index = table_add(&routes->keys, KEY(key));
    ARRAY_RESERVE(routes->items, routes->capacity, (size_t)index + 1);
    struct route *route = &routes->items[index];
    if (!route->count)
        *route = (struct route){key, .stride = 1};
    struct transfer transfer = {step, MAX(call->bytes, 0), transfer_ns(call)};
    if (route->sample_count == ROUTE_SAMPLES && route->count % route->stride == 0) {
        for (size_t i = 0; i < ROUTE_SAMPLES / 2; i++)
            route->samples[i] = route->samples[2 * i];
        route->sample_count /= 2;
        route->stride *= 2;
    }
    if (route->count++ % route->stride == 0)
        route->samples[route->sample_count++] = transfer;
    route->has_sizes |= call->bytes >= 0;
    route->bytes = saturating_add(route->bytes, transfer.bytes);
    route->total_ns = saturating_add(route->total_ns, transfer.ns);
}

int64_t route_median_ns(const struct route *route)
{
    double values[ROUTE_SAMPLES];
    for (size_t i = 0; i < route->sample_count; i++)
        values[i] = (double)route->samples[i].ns;
    return (int64_t)quantile(values, route->sample_count, 0.5);
}

double route_bandwidth(const struct route *route)
{
    double values[ROUTE_SAMPLES];
    for (size_t i = 0; i < route->sample_count; i++)
        values[i] =
            -(double)route->samples[i].bytes * (double)NS_PER_SECOND / (double)route->samples[i].ns;
    /* Negated, so that of two in the middle it is the one that has the median time. */
    return -quantile(values, route->sample_count, 0.5);
}

void routes_free(struct routes *routes)
{
    table_free(&routes->keys);
    free(routes->items);
}
