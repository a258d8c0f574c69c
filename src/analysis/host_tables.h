/* What the host did: one set of tables for a rank, one for its workers, and one for its helpers. */
#pragma once

#include "analysis/call_table.h"
#include "analysis/gc_table.h"
#include "analysis/hot_functions.h"
#include "analysis/thread_table.h"
#include "model/source.h"

struct host_group {
    int64_t rank; /* -1 for processes that serve none */
    enum role role;
    size_t process_count;
    struct call_table functions, system_calls;
    struct gc_table gc;
    struct thread_table threads;
    struct hot_functions hot;
    int64_t throttled_ns; /* -1 if unknown */
};

struct host_tables {
    struct host_group *groups; /* in the order of the source's processes */
    size_t count, capacity;
    /* What any chosen process was asked to record. */
    bool samples_asked, system_calls_asked, counters_asked;
    int64_t call_threshold_ns;
};

/* With chosen steps, the threads of ranks also keep each step's figures. */
void host_tables_make(struct host_tables *tables, struct source *source,
                      const struct selection *selection);
void host_tables_free(struct host_tables *tables);
