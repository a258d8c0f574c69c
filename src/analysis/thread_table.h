/* What each thread's time went to, and who else had its CPUs. Zeroed is empty. */
#pragma once

#include "base/table.h"
#include "model/event.h"

struct thread_row {
    int64_t pid, thread; /* -1 in the one row for all those beyond the table's limit */
    char name[32];
    struct thread_time time;
    struct thread_step {
        int64_t step;
        struct thread_time time;
    } * steps; /* only where asked for */
    size_t step_count, step_capacity;
};

struct rival_row {
    int64_t pid; /* -1 if unknown, and for all those beyond the table's limit */
    char name[96];
    int64_t cpu_ns;
};

/* Once finished, both lists have the most time on a CPU first. */
struct thread_table {
    struct thread_row *rows;
    struct rival_row *rivals;
    size_t count, capacity, rival_count, rival_capacity;
    struct table keys, rival_keys;
};

void thread_table_add(struct thread_table *table, int64_t pid, const struct event *event,
                      bool keep_step);
void thread_table_add_rival(struct thread_table *table, const struct rival *rival);
void thread_table_finish(struct thread_table *table);
void thread_table_free(struct thread_table *table);

int64_t thread_blocked_ns(const struct thread_time *time);
