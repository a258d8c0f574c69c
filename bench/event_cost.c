/*
 * Prints the cost in ns of one event recorded through steptrace.h, one line per burst: a mark,
 * half of a range, and the reading of the counter alone.
 * Usage: steptrace run -- event_cost BURSTS
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ring/ticks.h"
#include "steptrace.h"

enum {
    /* Small enough for the ring, which the collector empties during the pause. */
    EVENTS_PER_BURST = 50000,
    PAUSE_NS = 50 * 1000 * 1000,
    /* These pay for attaching and for the first touch of the ring's pages. */
    WARM_UP_BURSTS = 5,
};

static void record_marks(void)
{
    for (int i = 0; i < EVENTS_PER_BURST; i++)
        steptrace_mark("mark");
}

static void record_ranges(void)
{
    for (int i = 0; i < EVENTS_PER_BURST / 2; i++)
        steptrace_range_end(steptrace_range_begin("range"));
}

static void read_counter(void)
{
    for (int i = 0; i < EVENTS_PER_BURST; i++)
        ticks_now(true);
}

static double ns_per_event(void (*record)(void))
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    record();
    clock_gettime(CLOCK_MONOTONIC, &end);
    steptrace_step();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    double ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
    return ns / EVENTS_PER_BURST;
}

int main(int argc, char **argv)
{
    long bursts = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (bursts <= 0 || !steptrace_find_api()->mark) {
        fputs("usage: steptrace run -- event_cost BURSTS\n", stderr);
        return 2;
    }
    for (long burst = -WARM_UP_BURSTS; burst < bursts; burst++) {
        double mark = ns_per_event(record_marks);
        double range = ns_per_event(record_ranges);
        double counter = ns_per_event(read_counter);
        if (burst >= 0)
            printf("%.2f %.2f %.2f\n", mark, range, counter);
    }
    return 0;
}
