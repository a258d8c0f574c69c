/*
 * Gradients are reduced in buckets, on a stream beside backward. A fast device waits in each and
 * computes meanwhile, so it loses only what it is ahead by at the last one. There it is queued
 * behind the others, and its lead has to be estimated. Zeroed is empty.
 */
#pragma once

#include "analysis/ranks/calls.h"

struct buckets {
    int64_t level_ns; /* when the rank was last level with the others */
    uint32_t group, operation;
    size_t count;
    int64_t first_lead_ns, longest_lead_ns, all_leads_ns;
    int64_t first_full_ns, last_full_ns; /* when the last member arrived */
    bool host_was_late;
    int64_t finished_ns, hidden_ns;
};

/* A call that all members have reached: the rank's own arrival, and the last. */
struct bucket {
    uint32_t group, operation;
    int64_t issued_ns, queued_ns, last_issued_ns, last_queued_ns;
};

void buckets_add(struct buckets *buckets, const struct bucket *call);
/* At a lap's end: the time that it spent in calls, and computed all the same. */
int64_t buckets_take_hidden_ns(struct buckets *buckets);
