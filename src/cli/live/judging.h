/* Runs the report's analyses on the newest part of a run, each as often as its cost allows. */
#pragma once

#include "cli/live/stint.h"
#include "cli/live/tracker.h"

/* Of a view's duty. */
#define FIGURES_SHARE 0.4
#define SPEED_SHARE 0.4
#define MEMORY_SHARE 0.2
/* While a hang begins or ends. */
#define URGENT_DUTY 0.2

/* Zeroed is ready. */
struct judging {
    struct tracker tracker;
    int64_t speed_due_ns, memory_due_ns;
    size_t judged_ends; /* the ranks that had ended when memory was last read */
};

void judging_begin(struct judgement *judgement, const struct live_view *view,
                   const struct source *source);
/* It reads only the processes' last snapshots. */
void judging_find_trouble(struct judgement *judgement, struct source *source);
/* Aligns the source's clocks. */
void judging_read_recent(struct judging *judging, struct judgement *judgement,
                         const struct live_view *view, struct source *source);
