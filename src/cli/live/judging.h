/* Runs the report's analyses on the newest part of a run, each as often as its cost allows. */
#pragma once

#include "base/clock.h"
#include "cli/live/tracker.h"

/* Of a view's duty. */
#define FIGURES_SHARE 0.4
#define SPEED_SHARE 0.4
#define MEMORY_SHARE 0.2
/* While a hang begins or ends. */
#define URGENT_DUTY 0.2

/* Times one piece of work, to keep it to a share of a core. */
struct stint {
    int64_t begin_ns, cpu_ns;
};

struct stint stint_begin(void);
/* When it may be done again, on CLOCK_MONOTONIC. A `duty` of 0 is no limit. */
int64_t stint_next_ns(struct stint stint, double duty);

/* Zeroed is ready. */
struct judging {
    struct tracker tracker;
    int64_t speed_due_ns, memory_due_ns;
    size_t judged_ends; /* the ranks that had ended when memory was last read */
};

/* These two need no more than what processes say of themselves, and their last snapshots. */
void judging_begin(struct judgement *judgement, const struct live_view *view,
                   const struct source *source);
void judging_find_trouble(struct judgement *judgement, struct source *source);
/* Aligns the source's clocks. */
void judging_read_recent(struct judging *judging, struct judgement *judgement,
                         const struct live_view *view, struct source *source);
