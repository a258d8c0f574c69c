/* Turns one thread's CPU time into samples: by a task clock, or without one by looks in /proc. */
#pragma once

#include "collector/sample_rate.h"
#include "collector/sample_stacks.h"

/* What the threads of one process share. */
struct sampling {
    struct watched *watched;
    struct sample_rate rate;
    struct sample_stacks stacks;
    int64_t epoch_offset_ns; /* of the monotonic clock */
    int64_t posted_ns;
    uint32_t *new_threads; /* that the clocks have told of */
    size_t new_count, new_capacity;
};

/* Times of day here are on the monotonic clock. */
struct sampled_thread {
    uint32_t id;
    char name[THREAD_NAME_SIZE];
    bool ended, is_polled;
    int64_t due_ns; /* for sampled_thread_check() */
    int64_t scanned_cpu_ns, active_ns;

    struct task_clock clock;
    int64_t clock_period_ns;
    /* CPU time: by the clock if there is one, else by /proc. */
    int64_t posted_until_ns, next_tick_ns, checked_cpu_ns;
};

/* Gives 0, or an errno as task_clock_open() does. */
int sampled_thread_start_clock(struct sampling *sampling, struct sampled_thread *thread);
void sampled_thread_start_polling(struct sampled_thread *thread, int64_t cpu_ns);
void sampled_thread_stop(struct sampled_thread *thread);
/* Takes up the process's rate after that has changed. */
void sampled_thread_follow_rate(struct sampling *sampling, struct sampled_thread *thread);
void sampled_thread_drain(struct sampling *sampling, struct sampled_thread *thread);
/* Looks for CPU time that no tick will tell of. */
void sampled_thread_check(struct sampling *sampling, struct sampled_thread *thread);
/* Posts CPU time that has no stack. */
void sampled_thread_post_missed(struct sampling *sampling, const struct sampled_thread *thread,
                                int64_t weight_ns);
