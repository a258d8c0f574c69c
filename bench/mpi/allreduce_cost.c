/*
 * Prints what steptrace adds to a blocking MPI_Allreduce: the median, over bursts, of its time
 * less that of PMPI_Allreduce. Build it with mpicc. Usage: steptrace run -- allreduce_cost
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BURSTS = 101, CALLS_PER_BURST = 500, PAUSE_US = 20000 };

static double ns_per_call(__typeof__(MPI_Allreduce) *reduce)
{
    double in = 1, out, start = MPI_Wtime();
    for (int i = 0; i < CALLS_PER_BURST; i++)
        reduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return (MPI_Wtime() - start) * 1e9 / CALLS_PER_BURST;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(int count, char **words)
{
    double added[BURSTS];
    MPI_Init(&count, &words);
    for (int i = 0; i < BURSTS; i++) {
        added[i] = -ns_per_call(PMPI_Allreduce);
        added[i] += ns_per_call(MPI_Allreduce);
        usleep(PAUSE_US);
    }
    qsort(added, BURSTS, sizeof *added, ascending);
    printf("%.0f ns added to each call\n", added[BURSTS / 2]);
    return MPI_Finalize();
}
