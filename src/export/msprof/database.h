/* msprof_<T>.db, with msprof's tables and columns as far as events have them. */
#pragma once

#include "export/msprof/call_levels.h"
#include "export/msprof/inputs.h"
#include "export/msprof/task.h"
#include "export/msprof/writing.h"

struct prof_mark {
    struct text message, domain;
    uint32_t thread;
    bool is_range;
    int64_t begin_ns, end_ns;
};

/* NULL if it fails, which `writing` then tells. */
struct prof_database *prof_database_open(struct msprof_writing *writing);
void prof_database_close(struct prof_database *database);

void prof_database_add_task(struct prof_database *database, const struct prof_task *task,
                            int64_t id, struct text task_type, const struct prof_inputs *inputs);
void prof_database_add_collective(struct prof_database *database, const struct prof_task *task);
/* `event` ends its span. */
void prof_database_add_call(struct prof_database *database, const struct event *event,
                            enum call_level level, int64_t connection);
void prof_database_add_mark(struct prof_database *database, const struct prof_mark *mark);
void prof_database_add_blocking_call(struct prof_database *database, const struct process *process,
                                     const struct event *event);
void prof_database_add_step(struct prof_database *database, int64_t number, int64_t begin_ns,
                            int64_t end_ns);
void prof_database_add_counter(struct prof_database *database, const char *name, const char *unit,
                               int64_t time_ns, double value);
