/* Follows live bytes from step to step, by stack and by source line, and names what leaks. */
#pragma once

#include "analysis/growth.h"
#include "analysis/memory.h"

struct watched {
    int64_t bytes, blocks, sampled_bytes;
    struct growth growth;
};

/* A site as it stood at the last step's end. */
struct settled_site {
    struct watched live;
    int64_t work_bytes, since_step;
    uint32_t line;
    bool known, changed;
};

/* Zeroed is empty. */
struct leak_watch {
    struct settled_site *sites; /* by the ledger's index */
    size_t *changed;
    size_t site_capacity, changed_count, changed_capacity;
    struct table line_keys; /* a pool's id, then `where` */
    struct watched *lines;
    size_t line_capacity;
    int64_t work_bytes, unseen_steps;
};

void leak_watch_site_changed(struct leak_watch *watch, size_t site);
/* Brings the sites up to date. Only with `counts` is the step evidence for a leak. */
void leak_watch_end_step(struct leak_watch *watch, const struct ledger *ledger,
                         const struct event *end, bool counts);
/* Sets the pool's leaks. Its `end` must be that of the last step that counted. */
void leak_watch_judge(const struct leak_watch *watch, const struct memory *memory,
                      struct pool_memory *pool);
void leak_watch_free(struct leak_watch *watch);
