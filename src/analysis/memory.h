/* One process's memory: its peaks, who held it, what leaks, and what failed. */
#pragma once

#include "analysis/drift.h"
#include "analysis/ledger.h"
#include "model/source.h"

#define MAX_MEMORY_POINTS 1024

/* Some of a pool's bytes, by the ledger's site. */
struct holding {
    size_t site;
    int64_t bytes, blocks; /* blocks are -1 where they are not known */
    int64_t since_step;    /* the site has held memory at the end of every step from this one */
    int64_t kept_bytes;    /* at the end of the last step that had ended by then */
};

struct holdings {
    struct holding *items;
    size_t count, capacity;
    int64_t bytes, step;
};

/* Stands for the steps from `first_step` to `step`, which are one until a run grows long. */
struct memory_point {
    int64_t first_step, step, peak_bytes, live_bytes, reserved_bytes, allocated_bytes;
};

struct leak {
    char *where;
    int64_t first_step, last_step, bytes, blocks;
    double bytes_per_step;
    struct holdings sites; /* what each stack of this line has leaked */
};

struct pool_memory {
    struct pool_id id;
    struct holdings peak;
    /* At the end of the last finished step, or of the recording if more was live then. */
    struct holdings end;
    struct holdings last;   /* the very last state, as a killed process left it */
    int64_t step_end_bytes; /* live at the end of the last finished step */
    int64_t live_blocks, reserved_bytes;
    struct memory_point *points;
    size_t point_count, point_capacity;
    int64_t steps_per_point;
    struct leak *leaks; /* largest rate first */
    size_t leak_count;
    int64_t doubtful_leaks; /* growing lines that lost events could explain */
};

/* The last value of each of the process's memory counters; -1 if there was none. */
struct process_memory {
    int64_t values[MEMORY_COUNTER_COUNT], peak_rss_bytes;
    int64_t device_limit_bytes, device_available_bytes;
};

struct failed_allocation {
    struct allocation request;
    int64_t count, step; /* of all failures; the rest describes the last */
    bool recovered;      /* it was granted later, steps finished, or the process ended well */
    /* Of the tensor pool, where that holds most of what a driver that refused has given. */
    struct holdings holders;
    struct pool_totals pool;
    int64_t driver_bytes; /* -1 without a driver pool */
    struct process_memory process;
};

struct memory {
    const struct process *process;
    struct ledger ledger;
    struct pool_memory *pools; /* by the ledger's index */
    size_t pool_count, pool_capacity;
    struct process_memory counters; /* at the end of the last finished step */
    struct process_memory last_counters;
    /* Memory outside tensors, resident and mapped, up to the end of the last finished step. */
    struct drift outside_series[2];
    struct step_clock clock;
    int64_t settled_ns;
    struct rise outside; /* set by memory_find_outside_growth() */
    struct failed_allocation failure;
    int64_t lost_events, steps, last_step;
    bool can_judge_leaks, is_imported, lacks_steps;
};

/* Reads the whole process. Only the steps that `selection` holds count. */
void memory_read(struct memory *memory, struct source *source, const struct process *process,
                 const struct selection *selection);
/* The same in pieces, for a caller that reads all of the process's events anyway. */
struct memory_pass *memory_begin(struct memory *memory, struct source *source,
                                 const struct process *process, const struct selection *selection);
void memory_take(struct memory_pass *pass, const struct event *event);
void memory_end(struct memory_pass *pass);
/* `clock` is that of the process, or of the rank that it serves. */
void memory_find_outside_growth(struct memory *memory, const struct step_clock *clock);
void memory_free(struct memory *memory);
