/* Another profiler, which stands in for a function in the usual way. */
#include <mpi.h>
#include <stdio.h>

int MPI_Barrier(MPI_Comm communicator)
{
    puts("the tool saw a barrier");
    fflush(stdout);
    return PMPI_Barrier(communicator);
}
