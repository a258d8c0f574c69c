/* One traced process, from its ring to its files. */
#pragma once

#include "collector/observer.h"
#include "collector/timebase.h"
#include "ring/layout.h"

struct stream;

/* Takes over `ring` and `memory_fd`, even on failure, and copies `process`. */
struct stream *stream_open(const char *run_directory, const struct process *process,
                           struct ring *ring, int memory_fd, struct error *err);
/* The process itself has asked for this collector. Takes over `memory_fd`. */
void stream_introduce(struct stream *stream, int memory_fd);
/* Ended by NULL. */
struct observer *const *stream_observers(const struct stream *stream);
/* Takes in the records up to the timebase's `now`. Gives their size. */
size_t stream_drain(struct stream *stream, const struct timebase *timebase);
/* Just after a drain. Glances are due on beats only. */
void stream_glance(struct stream *stream, int64_t now_ns);
/* Both leave `failure` alone unless something could not be written. */
void stream_flush(struct stream *stream, struct error *failure);
/* Drains, flushes and frees. Without `ended`, the process is recorded as still running. */
void stream_close(struct stream *stream, const struct timebase *timebase, bool ended,
                  struct error *failure);
/* Has the process print it, at its next step or its exit. */
void stream_warn(struct stream *stream, const struct error *warning);
struct process_id stream_process_id(const struct stream *stream);
/* False while the kernel would tell of its end, and has not. */
bool stream_may_have_ended(const struct stream *stream);
/* Whether it may well burst, end at once, or have native frames to name while it lives. */
bool stream_needs_care(const struct stream *stream);
/* While the process is stalled, the time of its latest snapshot; else 0. */
int64_t stream_trouble_ns(const struct stream *stream);
