#include "cli/doctor_collectives.h"

#include <stdlib.h>

void doctor_check_collectives(struct grid *grid)
{
    grid_add(grid, "?");
    grid_add(grid, "HCCL, NCCL");
    grid_add(grid, "their calls and device times have run on stand-ins only%s",
             getenv("NCCL_PROFILER_PLUGIN")
                 ? "; NCCL_PROFILER_PLUGIN is set, which can hide a static NCCL"
                 : "");
}
