#include "cli/doctor_cuda.h"

#include <stdlib.h>
#include <unistd.h>

void doctor_check_cuda(struct grid *grid)
{
    const char *other = getenv("CUDA_INJECTION64_PATH");
    /* The second is a Jetson's, the third that of WSL. */
    bool has_driver = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/nvmap", F_OK) == 0 ||
                      access("/dev/dxg", F_OK) == 0;
    bool is_taken =
        other && *other && text_compare(text_of(basename(other)), text_of("libsteptrace.so"));
    grid_add(grid, "%s", has_driver && !is_taken ? "?" : "no");
    grid_add(grid, "cuda");
    if (is_taken)
        grid_add(grid, "CUDA_INJECTION64_PATH gives CUPTI to %s, so level kernel gets no kernels",
                 other);
    else
        grid_add(grid, "%s",
                 has_driver ? "there is a driver; CUPTI is looked for in the job"
                            : "no NVIDIA driver");
}
