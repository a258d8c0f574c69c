/* Finds the ring and the identity of a process that is to be recorded. */
#pragma once

#include "collector/timebase.h"
#include "ring/layout.h"
#include "ring/socket.h"

struct applicant {
    struct process process;
    struct ring *ring;
    int ring_fd; /* of a ring that the process has yet to map; else -1 */
};

/* With a ring of the collector's making. */
int admit_with_new_ring(struct applicant *applicant, int64_t pid, const struct request *request,
                        const struct timebase *timebase, struct error *err);
/* With the process's own. False if this collector cannot use it. */
bool admit_with_own_ring(struct applicant *applicant, int64_t pid, const struct request *request,
                         const char *run_directory, const struct timebase *timebase);
/* For one that ended before its request was read, and took its ring along: a note says so. */
int admit_too_late(struct applicant *applicant, int64_t pid, const struct request *request,
                   const struct timebase *timebase, struct error *err);
/* The next process whose collector was killed. `*cursor` starts at 0. */
bool admit_orphan(struct applicant *applicant, int *cursor, int *segment, const char *run_directory,
                  const struct timebase *timebase);
