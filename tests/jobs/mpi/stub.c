/* A library that brings its own stub of MPI, as serial builds of solvers do. */
#ifndef ANSWER
#define ANSWER 0
#endif

int MPI_Barrier(int communicator);
int call_own_barrier(void);

int MPI_Barrier(int communicator)
{
    return communicator + ANSWER;
}

int call_own_barrier(void)
{
    return MPI_Barrier(1) + 1;
}
