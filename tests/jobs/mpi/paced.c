/* Usage: paced FOLDER. Rank 1 is slow or hangs while FOLDER has `slow` or `hang`; `stop` ends all.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "steptrace.h"

static int is_there(const char *folder, const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

int main(int count, char **words)
{
    int rank, stops = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    while (!stops) {
        usleep(rank == 1 && is_there(words[1], "slow") ? 150000 : 50000);
        while (rank == 1 && is_there(words[1], "hang"))
            usleep(100000);
        int sees_stop = is_there(words[1], "stop");
        MPI_Allreduce(&sees_stop, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        steptrace_step();
    }
    return MPI_Finalize();
}
