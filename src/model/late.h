/* Devices tell of their work afterwards. This gives such events their places in time. */
#pragma once

#include "model/source.h"

/*
 * Reads through `read_as_written`, twice at once: the second cursor runs ahead by the process's
 * `late_ns`. No event of the result is late, and runtime calls have become spans.
 */
struct cursor *late_events_read(struct source *source, const struct process *process,
                                const struct selection *wanted,
                                struct cursor *(*read_as_written)(struct source *,
                                                                  const struct process *,
                                                                  const struct selection *));
