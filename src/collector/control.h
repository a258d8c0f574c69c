/* Passes the orders of `steptrace ctl` on to processes, and holds the observers that they switch.
 */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"
#include "model/step_fold.h"

/* For one process, with its CPU sampler and its counters. Borrows both. */
struct observer *control_open(struct watched *watched, const struct step_fold *fold);
/* Looks for orders to any of them, and holds the machine's counters. Borrows the directory. With
 * `due_ns` set to 0, it looks at once. */
struct observer *control_open_node(const char *run_directory);
