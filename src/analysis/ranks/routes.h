/* How fast data moves: by group or pair, operation and size. Zeroed is empty. */
#pragma once

#include "analysis/ranks/calls.h"

#define ROUTE_SAMPLES 32
#define NO_ROUTE UINT32_MAX

struct route {
    struct route_key {
        uint32_t group, operation;
        uint32_t sender, receiver; /* NO_MEMBER unless it is a pair */
        uint32_t size_class;       /* the bits in the number of bytes */
    } key;
    int64_t count, bytes, total_ns;
    bool has_sizes;
    /* Spread evenly over its calls. A transfer begins when the last member has arrived. */
    struct transfer {
        int64_t step, bytes, ns;
    } samples[ROUTE_SAMPLES];
    size_t sample_count;
    int64_t stride;
};

struct routes {
    struct table keys;
    struct route *items;
    size_t capacity;
};

/* Takes a complete call. */
void routes_add(struct routes *routes, const struct call *call, int64_t step);
uint32_t routes_find(const struct routes *routes, const struct call *call);
int64_t route_median_ns(const struct route *route);
/* The median of bytes over time, a second. */
double route_bandwidth(const struct route *route);
void routes_free(struct routes *routes);
