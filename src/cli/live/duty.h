/* What the lookout does: it finds out whether it judges, looks, and at the end gives the verdict.
 */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>

#include "cli/live/announcer.h"
#include "cli/live/lease.h"
#include "cli/live/lookout.h"
#include "cli/live/peers.h"

struct duty {
    struct live_view view; /* the looking thread's while `is_looking`, as is `announcer` */
    const struct lookout_options *options;
    char own_directory[PATH_MAX];
    struct on_finding *on_finding;
    struct announcer announcer;

    struct peers peers;
    struct lease *lease; /* NULL without peers */
    bool judges, judge_was_alive;
    int64_t begin_ns, peers_due_ns, lease_due_ns, looked_ns;
    uint64_t stalls; /* as this node's collector last gave them */
    bool is_urgent;

    pthread_t looker;
    bool has_looker;
    _Atomic bool is_looking, is_leaving;
    sem_t wake;
    struct notes verdict;
};

enum duty_ending {
    DUTY_SUCCEEDED,
    DUTY_FAILED,
    DUTY_ORPHANED,  /* `run` was killed. There is a last look if its ranks go too */
    DUTY_DISMISSED, /* it only makes way for another judge */
};

/* `duty` must be zeroed. */
void duty_begin(struct duty *duty, const struct lookout_options *options);
/* About twice a second. */
void duty_tick(struct duty *duty);
void duty_end(struct duty *duty, enum duty_ending ending);
