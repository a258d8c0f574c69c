/* Non-blocking calls. One is finished when a wait or test says so: MPI tells nobody sooner. */
#pragma once

#include "probes/mpi/entry.h"
#include "recorder/collectives.h"

/* Forwards a function whose last argument receives a request, and follows `issued` by that. */
int mpi_forward_and_follow(struct mpi_call *call, const struct collective_call *issued);
/* For a persistent request, which issues a call like this one at each start. */
void mpi_keep_for_starts(word request, const struct collective_call *model);
/* A receive takes its peer, tag and size from the status. */
void mpi_finish(struct collective_call *call, word status, bool failed);
/* Makes a status argument point to `spare` if the job wants none. Gives where it points. */
word mpi_demand_status(word *argument, void *spare);
