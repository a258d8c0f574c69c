/*
 * Joins the rounds of different nodes, whose clocks may be hours apart. A node's rounds are slid
 * along those of the nodes before it, to where the most of them coincide.
 */
#pragma once

#include "base/map.h"
#include "model/rounds.h"

/* The rounds of one attempt. */
struct gathering {
    const struct round *first;
    int64_t begin_ns, end_ns; /* of `first`, on the common clock */
    int64_t rank_count;
    size_t trial; /* the last that gave it a round */
};

struct gatherings {
    struct gathering *items;
    size_t count;
    size_t *of;          /* for each round */
    int64_t *ahead_ns;   /* for each round: its clock less the common one, within seconds */
    struct map round_at; /* by gathering and node */
};

void gatherings_find(struct gatherings *gatherings, const struct rounds *rounds);
/* NO_ROUND if that node has none in it. */
size_t gatherings_round_at(const struct gatherings *gatherings, size_t gathering, uint32_t node);
void gatherings_free(struct gatherings *gatherings);
