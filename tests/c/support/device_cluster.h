/* A made-up job on accelerators, whose hosts only queue work. Eight ranks on two nodes. */
#pragma once

#include "memory_source.h"

#define DEVICE_RANKS 8

struct device_cluster {
    /* Data parallel: 30 ms forward, and 60 ms backward with gradients reduced beside it. */
    int buckets;
    bool blocking; /* compute waits for each instead, as in tensor parallelism */
    /* Or two pipelines of four stages: rank = 2 x stage + replica. */
    bool is_pipeline;
    int steps_ahead; /* that a host may be; 0 if it reads a result back in each */
    int64_t loader_ns, second_node_ahead_ns;
    bool untimed, with_tasks;
    bool issues_late; /* from a thread of the framework's, shortly before the device needs a call */
    /* As some profilers record it: no wait inside calls, nothing of the host, and skewed streams.
     */
    bool times_transfers_only;
    int doubtful_step;
    int64_t card_error_ns; /* times its rank: how late a card's times are on the host's clock */

    /* The fault. */
    uint32_t slow_ranks; /* a bit for each */
    double slow_card;    /* the share of time that is added */
    int64_t host_lag_ns;
    enum activity lags_in;
    bool throttled;
    double uneven; /* the share by which a pipeline's micro-batch may be shorter or longer */
};

/* Sets `*ns` to the time that all but the first steps took. */
struct source *device_cluster_run(const struct device_cluster *cluster, double *ns);
