/* Usage: steps COUNT [slow|hangs|crashes RANK]. It sleeps for its work, to share few cores. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "steptrace.h"

#define STEP_US 20000
#define FAULTY_STEP 10

int main(int count, char **words)
{
    int rank, sum;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *fault = count > 3 && strtol(words[3], NULL, 10) == rank ? words[2] : "";
    for (long step = 1; step <= strtol(words[1], NULL, 10); step++) {
        usleep(strcmp(fault, "slow") == 0 ? 3 * STEP_US : STEP_US);
        if (step == FAULTY_STEP && strcmp(fault, "hangs") == 0)
            pause();
        if (step == FAULTY_STEP && strcmp(fault, "crashes") == 0)
            raise(SIGILL);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        steptrace_step();
    }
    return MPI_Finalize();
}
