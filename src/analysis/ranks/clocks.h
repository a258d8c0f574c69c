/* Puts all nodes on the clock of the lowest rank's, by the collectives that they share. */
#pragma once

#include "analysis/ranks/clock_fit.h"
#include "model/source.h"

struct node_clock {
    char host[sizeof((struct process *)0)->host];
    bool is_aligned;
    struct clock_curve ahead; /* by time on the reference clock */
    int64_t calls;
};

struct clocks {
    struct node_clock *nodes; /* the reference first; none if there is only one node */
    size_t count;
};

/* Adds a note on nodes that cannot be aligned, or are far off. */
void clocks_estimate(struct clocks *clocks, struct source *source);
/* In the middle of the run. */
int64_t node_clock_offset_ns(const struct node_clock *node);
double node_clock_drift(const struct node_clock *node);
void clocks_free(struct clocks *clocks);
