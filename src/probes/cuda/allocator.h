/* The blocks of PyTorch's CUDA caching allocator, which reports each one to c10. */
#pragma once

/* Leaves a note if the job's settings take that allocator out of use. */
void cuda_allocator_check_settings(void);
