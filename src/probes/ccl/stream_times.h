/* Times calls on their device: an event before and one after, which the poller reads later. */
#pragma once

#include "probes/ccl/stream_runtime.h"
#include "recorder/collectives.h"

/* Calls that a library launches at once. On each stream they share their times. */
struct stream_batch {
    struct timing *timings;
};

enum launch_outcome {
    LAUNCH_QUEUED,
    LAUNCH_FAILED,
    LAUNCH_DEFERRED, /* to a thread of the library's, so no event can follow it */
};

/* Takes over an issued call. One that cannot be timed is forgotten. */
void stream_batch_add(struct stream_batch *batch, const struct stream_runtime *runtime,
                      const struct stream *stream, const struct collective_call *call);
/* Around the library's function that launches them. The batch is then empty. */
void stream_batch_begin(struct stream_batch *batch);
void stream_batch_end(struct stream_batch *batch, enum launch_outcome outcome);

/* The group's calls that end from now on have failed. */
void stream_times_abort(const struct collective_group *group);
/*
 * Before the job destroys a stream, or with NULL their contexts: takes the times that there are,
 * and gives the events back. It waits for the poller, and not for the device.
 */
void stream_times_release(const struct stream_runtime *runtime, const void *stream);
