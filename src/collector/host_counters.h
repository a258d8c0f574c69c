/* The counters of --host-sys. Each takes its first reading as it opens. */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"

/* NULL unless the process asked for some. */
struct observer *process_counters_open(struct watched *watched);
/* Writes files of its own. NULL if `first` asked for none, or if they cannot be made. */
struct observer *machine_counters_open(const char *run_directory, const struct process *first);
/* With no job, it also has the machine's devices, if --device-sys asks. */
struct observer *machine_alone_open(const char *run_directory, const struct process *launcher,
                                    struct error *err);
/* For a process that is not traced, in files of its own. */
struct observer *outside_counters_open(const char *run_directory, const struct process *process,
                                       struct error *err);
