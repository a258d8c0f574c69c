/* The counters of accelerators: those that are always on, and those of --device-sys. */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"
#include "model/step_fold.h"

/* For the device that the process uses, once it does. All three are borrowed. */
struct observer *device_counters_open(struct watched *watched, const struct step_fold *fold,
                                      const bool *wants_more);
/* For every device, with no job. It waits for the libraries. NULL if they list none. */
struct observer *machine_devices_open(struct process *machine, struct trace_writer *writer,
                                      struct error *err);
