/* Follows each source line's live bytes from step to step, and names those that leak. */
#pragma once

#include "analysis/growth.h"
#include "analysis/memory.h"

/* A site as it stood at the last step's end. */
struct settled_site {
    int64_t bytes, blocks, work_bytes, since_step, rises;
    uint32_t line;
    bool known, changed;
};

/* Zeroed is empty. */
struct leak_watch {
    struct settled_site *sites; /* by the ledger's index */
    size_t *changed;
    size_t site_capacity, changed_count, changed_capacity;
    struct table line_keys; /* a pool's id, then `where` */
    struct watched_line {
        int64_t bytes, blocks, sampled_bytes;
        struct growth growth;
    } * lines;
    size_t line_capacity;
    int64_t work_bytes;
};

void leak_watch_site_changed(struct leak_watch *watch, size_t site);
/* Brings the sites up to date. Only with `counts` is the step evidence for a leak. */
void leak_watch_end_step(struct leak_watch *watch, const struct ledger *ledger, int64_t step,
                         bool counts);
/* Sets the pool's leaks. A leak must be of more blocks than events were lost. */
void leak_watch_judge(const struct leak_watch *watch, int64_t last_step, int64_t lost_events,
                      struct pool_memory *pool);
void leak_watch_free(struct leak_watch *watch);
