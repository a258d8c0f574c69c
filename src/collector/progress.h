/* When a process last got on with its work, by its records, its stacks and the kernel's counts. */
#pragma once

#include "collector/work_counters.h"
#include "model/event.h"

#define PLACES_KEPT 128
#define RECENT_GLANCES 7

struct progress {
    int64_t made_ns;

    int64_t places_since_ns; /* the `made_ns` that they follow */
    struct visited_place {
        uint32_t stack;
        int64_t first_ns, last_ns;
    } places[PLACES_KEPT];
    size_t place_count, glance_count;
    int64_t first_seen_ns[RECENT_GLANCES]; /* of the places of the latest glances */

    struct work_counters counted;
    int64_t counted_ns;
};

void progress_take_glance(struct progress *progress, uint32_t stack, int64_t now_ns);
/* Work that goes on at a fair rate over `window_ns` is progress. */
void progress_take_counters(struct progress *progress, struct work_counters counters,
                            bool cpu_is_progress, int64_t window_ns, int64_t now_ns);
/* A thread that reaches new places makes progress. One that goes round the same few does not. */
int64_t progress_last_ns(const struct progress *progress);
