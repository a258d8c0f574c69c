/* What start and stop do under --dynamic. */
#pragma once

#include "base/map.h"
#include "cli/compat/msprof/collection.h"
#include "cli/compat/msprof/flags.h"

struct dynamic_windows {
    const struct msprof_flags *flags;
    const char *output;
    struct collection collection; /* of the latest window */
    struct dynamic_target {
        char *run;
        struct process_id id; /* the ranks at and below this process; zeroed for all */
    } * targets;
    size_t target_count, target_capacity;
    struct map started; /* the ranks that have the open window, by pid */
    int count;
    bool is_open, has_failed;
};

void windows_init(struct dynamic_windows *windows, const struct msprof_flags *flags,
                  const char *output);
void windows_add_run(struct dynamic_windows *windows, const char *run);
/* Fails unless steptrace traces the process. */
int windows_add_process(struct dynamic_windows *windows, int64_t pid, struct error *err);
void windows_open(struct dynamic_windows *windows);
/* Opens the window on ranks that have started since. False once all chosen processes have ended. */
bool windows_keep_up(struct dynamic_windows *windows);
/* Writes a PROF directory for each rank. */
void windows_close(struct dynamic_windows *windows);
void windows_free(struct dynamic_windows *windows);
