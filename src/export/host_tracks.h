/* The counter tracks of hosts and devices, and of each thread's share of a CPU. */
#pragma once

#include "base/output.h"
#include "export/tracks.h"
#include "model/source.h"

/* For the process or machine that `tracks` has begun. */
void host_tracks_add(struct tracks *tracks, struct source *source,
                     const struct selection *selection, struct output *out);

/* Zeroed but for `tracks` and `origin_ns` is empty. */
struct thread_shares {
    struct tracks *tracks;
    int64_t origin_ns;
    struct map index; /* by thread */
    struct thread_share *threads;
    size_t capacity;
};

/* Takes an EVENT_THREAD_TIME. */
void thread_shares_add(struct thread_shares *shares, const struct event *event);
/* Ends the process's tracks, and leaves it empty. */
void thread_shares_end(struct thread_shares *shares);
