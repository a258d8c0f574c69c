/*
 * The job's MPI library. No header of it is compiled in: arguments pass through as words, and
 * the few constants are those of the two binary interfaces, Open MPI's and MPICH's.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recorder/foreign_call.h"

#define MPI_SUCCEEDED 0

/* Large enough for either interface. */
struct mpi_status {
    int64_t room[3];
};

#define MPI_QUERIES(X)                                            \
    X(Comm_rank, word, int *)                                     \
    X(Comm_size, word, int *)                                     \
    X(Comm_group, word, word *)                                   \
    X(Group_translate_ranks, word, int, const int *, word, int *) \
    X(Group_free, word *)                                         \
    X(Type_size_x, word, int64_t *)                               \
    X(Get_elements_x, const void *, word, int64_t *)              \
    X(Test_cancelled, const void *, int *)

struct mpi_library {
    size_t handle_size, status_size;
    size_t source_at; /* in a status; the tag and the error follow */
    int any_source;
    word in_place, no_status;
    word world, self, no_communicator, byte, no_type;
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    MPI_QUERIES(DECLARE)
#undef DECLARE
};

extern struct mpi_library mpi;

/* Fills in `mpi` from a handle that dlsym accepts. False, with a note, if it is of no known kind.
 */
bool mpi_library_load(void *scope);

/* An int leaves the upper half of its word undefined. */
static inline word mpi_handle(word argument)
{
    return mpi.handle_size == sizeof(word) ? argument : (uint32_t)argument;
}

static inline word mpi_handle_at(word array, size_t index)
{
    return mpi.handle_size == sizeof(word) ? ((const word *)array)[index]
                                           : ((const uint32_t *)array)[index];
}

struct mpi_envelope {
    int source, tag, error;
};

struct mpi_envelope mpi_envelope_of(word status);
/* Both give -1 if unknown. */
int64_t mpi_bytes(int64_t count, word type);
int64_t mpi_bytes_received(word status);
