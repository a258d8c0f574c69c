/*
 * Communicators are named after their parents: all members of "world" make its children in the
 * same order, so they agree on "world.2" without a word to each other.
 */
#pragma once

#include "probes/mpi/library.h"
#include "recorder/collectives.h"

struct communicator {
    struct collective_group *group;
    int size, own_place;
    long children;
};

/* Takes the process's rank from MPI_COMM_WORLD. */
void mpi_communicators_start(void);
/* False if the calls of this one are not recorded. */
bool mpi_communicator(word argument, struct communicator *found);
