/* The part of a ring by which a job and its collectors, one after another, keep track. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "model/event.h"

#define RING_CHUNKS 1024

struct ring_link {
    /* Set once, by the job. */
    uint64_t address_hash; /* of its collector */
    int64_t created_ns;    /* on the monotonic clock */

    /* Set by the collector. */
    _Atomic int64_t heartbeat_ns; /* its latest pass, on the monotonic clock */
    _Atomic bool introduced;      /* it has had the job's own request */
    _Atomic bool finished;        /* the process is recorded as ended */
    _Atomic bool refused;         /* for the reason below */
    struct error refusal;
    _Atomic bool has_warning; /* which the job is to print, as no `run` is there to */
    struct error warning;
};

/* How far the collector has come, for the one that follows if it is killed. */
struct ring_bookmark {
    int64_t begin_ns; /* the process's, which names its files; 0 until it has any */
    int64_t step, step_begin_ns;
    uint64_t cost_ns[COST_COUNT]; /* the process's, as that step began */
    uint32_t is_written;          /* all that it has taken from the ring is in the files */
    int64_t taken_ns;
    uint64_t unwritten;                  /* of the events up to then */
    uint64_t lost_written, lost_in_gaps; /* of the ring's lost events, those that the files have */
    struct chunk_place {
        uint64_t ticket; /* plus one */
        uint32_t read;
    } places[RING_CHUNKS];
};
