/*
 * Each thread's time on a CPU and in the queue for one. The job reads no clock for this: the
 * collector reads /proc as it passes, and interpolates at the ends of steps.
 */
#pragma once

#include "base/map.h"
#include "collector/cpu_quota.h"
#include "collector/rivals.h"
#include "collector/timebase.h"

enum { TALLY_ON_CPU, TALLY_WAITING, TALLY_MINOR, TALLY_MAJOR, TALLY_COUNT };

/* Totals that only grow. */
struct tally {
    struct tally_reading {
        int64_t time_ns, values[TALLY_COUNT];
    } earlier, latest, written;
};

struct scheduler {
    struct watched *watched;
    struct watched_thread {
        uint32_t id;
        char name[16];
        bool gone;
        int64_t active_ns;
        struct tally tally;
    } * threads;
    size_t count, capacity;
    struct map places; /* thread to index + 1 */
    bool refused;
    int64_t read_ns, others_due_ns, listed_ns, listing_due_ns;
    struct cpu_quota quota;
    struct tally throttled; /* in TALLY_WAITING */
    struct rivals rivals;
};

void scheduler_init(struct scheduler *scheduler, struct watched *watched);
/* Once a pass, before its records. `main_thread` is the one that steps. */
void scheduler_read(struct scheduler *scheduler, uint32_t main_thread, int64_t now_ns);
/* Writes each thread's times up to the stream's present, and adds its own thread's to `step`. */
void scheduler_settle(struct scheduler *scheduler, const struct timebase *timebase,
                      struct step *step);
void scheduler_free(struct scheduler *scheduler);
