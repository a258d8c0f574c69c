/* Adds up steps that do not stay whole: their times, memory, counters and gaps. Zeroed is empty. */
#pragma once

#include "base/table.h"
#include "model/event.h"

struct sums {
    void (*write)(void *context, const struct event *event);
    void *context;

    struct event steps; /* with a count of 0 if there are none */
    struct event gaps[PRIORITY_COUNT];
    struct table site_keys, pool_keys, counter_names, counter_units;
    struct summed_site *sites;
    struct summed_pool *pools;
    struct held_counter *counters;
    size_t site_capacity, pool_capacity, counter_capacity;
    uint64_t counter_serial;
};

/* A site, pool, counter or gap, which is held back. */
void sums_take(struct sums *sums, const struct event *event);
void sums_add_step(struct sums *sums, const struct event *step);
/* Writes all that is held back, but for the present sites and pools. */
void sums_write(struct sums *sums);
/* Writes those of the present sites and pools that a reader does not have, at the event's time. */
void sums_write_memory(struct sums *sums, const struct event *at);
void sums_free(struct sums *sums);
