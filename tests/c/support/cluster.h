/* A made-up data-parallel job: each step, every rank works, and then all reduce. */
#pragma once

#include "memory_source.h"

#define CLUSTER_START_NS 1700000000000000000LL

struct cluster {
    int ranks, ranks_per_node, steps;
    int64_t work_ns, transfer_ns;
    double jitter;      /* work varies by up to this share */
    int64_t overlap_ns; /* the call is issued so long before the work ends */
    int64_t rival_pid;  /* who has the CPU while a rank waits for it; rank 0 is 100 */
    /* The last is for two ranks, of which rank 1 sends. */
    enum { BY_ALL_REDUCE, BY_BARRIER, BY_MESSAGE } meets;
    /* Each may be NULL. */
    int64_t (*cpu_wait_ns)(int rank);
    int64_t (*extra_ns)(int rank, int step, enum activity *activity);
    int64_t (*extra_transfer_ns)(int step);
    int64_t (*forward_ns)(int rank); /* then the rest is backward, and all is on a CPU */
    int64_t (*clock_ahead_ns)(int node, int64_t since_start_ns);
    uint32_t (*step_flags)(int step);
};

struct source *cluster_run(const struct cluster *cluster);
