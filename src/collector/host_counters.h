/* The counters of --host-sys. Both give NULL unless the process asked for some. */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"

struct observer *process_counters_open(struct watched *watched);
/* Writes files of its own, in the same attempt as `first`. */
struct observer *machine_counters_open(const char *run_directory, const struct process *first);
