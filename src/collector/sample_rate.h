/* Keeps one process's sampling at a rate that the kernel and the collector can keep up. */
#pragma once

#include "model/process.h"

struct sample_rate {
    uint32_t hz;
    int64_t window_begin_ns;
    int64_t all_work_before_ns; /* of every process's sampling, when the window began */
    int64_t taken, lost;
    bool lost_many_before;
    char note[192];
};

void sample_rate_init(struct sample_rate *rate, struct process *process, int64_t now_ns);
/* The collector's CPU time for one sample or look, of whichever process. */
void sample_rate_count_work(int64_t cpu_ns);
/* Whether it has lowered the rate, which a note then gives. */
bool sample_rate_review(struct sample_rate *rate, struct process *process, int64_t now_ns);

static inline int64_t sample_rate_period_ns(const struct sample_rate *rate)
{
    return NS_PER_SECOND / rate->hz;
}
