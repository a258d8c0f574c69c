/* Usage: scenarios NAME, on three ranks. It fails if MPI gives a wrong result. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "steptrace.h"

#define CHECK(condition)                                            \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            MPI_Abort(MPI_COMM_WORLD, 1);                           \
        }                                                           \
    } while (0)
#define WORLD MPI_COMM_WORLD
#define MANY 100

static int rank, next, previous, in[256], out[256];

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows few of the calls used here. */
static void collectives(void)
{
    int counts[] = {1, 2, 3}, places[] = {0, 10, 20}, twos[] = {2, 2, 2}, bytes[] = {0, 40, 80};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT}, triple;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    in[0] = rank + 1;
    MPI_Allreduce(in, out, 5, MPI_INT, MPI_SUM, WORLD);
    CHECK(out[0] == 6);
    MPI_Bcast(in, 2, triple, 2, WORLD);
    MPI_Reduce(in, out, 3, MPI_DOUBLE, MPI_MAX, 1, WORLD);
    MPI_Barrier(WORLD);
    /* What counts at the root alone is left senseless on the others, and the other way round. */
    if (rank == 1) {
        MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, out, 4, MPI_INT, 1, WORLD);
        MPI_Gatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, out, counts, places, MPI_INT, 1, WORLD);
        MPI_Scatter(in, 6, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, 1, WORLD);
        MPI_Scatterv(in, counts, places, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, 1, WORLD);
    } else {
        MPI_Gather(in, 4, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, 1, WORLD);
        MPI_Gatherv(in, rank + 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 1, WORLD);
        MPI_Scatter(NULL, -1, MPI_DATATYPE_NULL, out, 6, MPI_INT, 1, WORLD);
        MPI_Scatterv(NULL, NULL, NULL, MPI_DATATYPE_NULL, out, rank + 1, MPI_INT, 1, WORLD);
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 7, MPI_INT, WORLD);
    MPI_Allgatherv(in, rank + 1, MPI_INT, out, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(in, 3, MPI_INT, out, 3, MPI_INT, WORLD);
    MPI_Alltoallv(in, twos, places, MPI_INT, out, twos, places, MPI_INT, WORLD);
    MPI_Alltoallw(in, twos, bytes, ints, out, twos, bytes, ints, WORLD);
    MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(in, out, 4, MPI_INT, MPI_SUM, WORLD);
    MPI_Scan(in, out, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Request requests[3];
    MPI_Iallreduce(in, out, 8, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    MPI_Ibcast(in + 100, 9, MPI_INT, 0, WORLD, &requests[1]);
    MPI_Ibarrier(WORLD, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

static void finish_by(int way, MPI_Request requests[2])
{
    int flag = 0, index, indices[2], done = 0, count;
    MPI_Status statuses[2];
    while (requests[0] != MPI_REQUEST_NULL || requests[1] != MPI_REQUEST_NULL) {
        if (way == 0)
            MPI_Wait(&requests[done++], MPI_STATUS_IGNORE);
        else if (way == 1)
            MPI_Waitany(2, requests, &index, statuses);
        else if (way == 2)
            MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
        else if (way == 3)
            MPI_Test(&requests[done++ % 2], &flag, statuses);
        else if (way == 4)
            MPI_Testall(2, requests, &flag, statuses);
        else if (way == 5)
            MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE);
        else
            MPI_Testsome(2, requests, &count, indices, statuses);
    }
}

static void messages(void)
{
    MPI_Status status;
    MPI_Request requests[2 * MANY];
    MPI_Sendrecv(in, 1, MPI_INT, next, 1, out, 50, MPI_INT, previous, 1, WORLD, &status);
    CHECK(status.MPI_SOURCE == previous);
    MPI_Sendrecv_replace(in, 2, MPI_INT, next, 1, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(in, 1, MPI_INT, MPI_PROC_NULL, 1, out, 1, MPI_INT, MPI_PROC_NULL, 1, WORLD,
                 &status);
    for (int way = 0; way < 7; way++) {
        MPI_Irecv(out, 50, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &requests[1]);
        MPI_Isend(in, way, MPI_INT, next, 2, WORLD, &requests[0]);
        finish_by(way, requests);
    }
    for (int i = 0; i < MANY; i++) {
        MPI_Irecv(&out[i], 1, MPI_INT, previous, 3, WORLD, &requests[i]);
        MPI_Isend(&in[i], 1, MPI_INT, next, 3, WORLD, &requests[MANY + i]);
    }
    MPI_Waitall(2 * MANY, requests, MPI_STATUSES_IGNORE);
    MPI_Recv_init(out, 4, MPI_INT, previous, 4, WORLD, &requests[0]);
    MPI_Send_init(in, 4, MPI_INT, next, 4, WORLD, &requests[1]);
    for (int i = 0; i < 3; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Message message;
        MPI_Recv(out, 50, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        MPI_Mrecv(out, 50, MPI_INT, &message, &status);
    } else {
        MPI_Ssend(in, rank, MPI_INT, 0, 10 + rank, WORLD);
    }
}

static void use(MPI_Comm communicator, int count)
{
    if (communicator == MPI_COMM_NULL)
        return;
    MPI_Bcast(in, count, MPI_CHAR, 0, communicator);
    MPI_Comm_free(&communicator);
}

static void communicators(void)
{
    MPI_Comm made, reversed;
    MPI_Group world, ends;
    MPI_Request request;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){2, 0}, &ends);
    for (int i = 1; i <= 2; i++) {
        MPI_Comm_dup(WORLD, &made);
        use(made, i);
    }
    MPI_Comm_split(WORLD, rank ? 1 : MPI_UNDEFINED, 0, &made);
    use(made, 3);
    MPI_Comm_create(WORLD, ends, &made);
    use(made, 4);
    for (int i = 5; rank != 1 && i <= 6; i++) {
        MPI_Comm_create_group(WORLD, ends, 7, &made);
        use(made, i);
    }
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_split(reversed, rank == 0, 0, &made);
    use(made, 7);
    MPI_Comm_idup(reversed, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    use(made, 8);
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){1}, 0, &made);
    use(made, 9);
}

static void errors(void)
{
    MPI_Comm lenient, half, both;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    CHECK(MPI_Bcast(in, 1, MPI_DATATYPE_NULL, 0, lenient) != MPI_SUCCESS);
    MPI_Irecv(out, 1, MPI_INT, previous, 1, lenient, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(lenient);
    MPI_Sendrecv(in, 1, MPI_INT, next, 1, out, 1, MPI_INT, previous, 1, lenient, MPI_STATUS_IGNORE);
    MPI_Irecv(out, 1, MPI_INT, previous, 2, lenient, &request);
    MPI_Send(in, 2, MPI_INT, next, 2, lenient);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    MPI_Comm_split(WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 5, &both);
    MPI_Barrier(both);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* As a program does that takes MPI 4's functions wherever it finds them. */
static void large_counts(void)
{
    int (*reduce)(const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm) =
        dlsym(dlopen(NULL, RTLD_LAZY), "MPI_Allreduce_c");
    in[2] = 5;
    CHECK(reduce(in, out, 3, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && out[2] == 15);
    if (MPI_VERSION < 4)
        CHECK(reduce(in, out, 1LL << 32, MPI_INT, MPI_SUM, WORLD) == MPI_ERR_COUNT);
}

/* Two dot products and a gather a round, after a start-up that repeats itself. */
static void solve(int rounds)
{
    MPI_Comm some;
    MPI_Comm_split(WORLD, rank == 0, 0, &some);
    for (int i = 0; i < 3; i++)
        MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    for (int round = 1; round <= rounds; round++) {
        MPI_Sendrecv_replace(in, 1, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        if (rank)
            MPI_Barrier(some);
        if (round % 20 == 0)
            MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, 0, WORLD);
        MPI_Allgather(in, 1, MPI_INT, out, 1, MPI_INT, WORLD);
    }
}

static void solver(void)
{
    solve(60);
}

static void marked(void)
{
    for (int i = 0; i < 2; i++) {
        solve(10);
        steptrace_step();
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"collectives", collectives},
        {"messages", messages},
        {"communicators", communicators},
        {"errors", errors},
        {"solver", solver},
        {"marked", marked},
        {"large_counts", large_counts},
    };
    MPI_Init(&count, &words);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % 3;
    previous = (rank + 2) % 3;
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(words[1], scenarios[i].name) == 0)
            scenarios[i].run();
    return MPI_Finalize();
}
