/* The CUDA driver's streams and events, which serve whatever runtime the job has linked. */
#pragma once

#include "probes/ccl/stream_runtime.h"

enum { CUDA_NOT_READY = 600, CUDA_NOT_CAPTURING = 0, CUDA_RELAXED_CAPTURE = 2 };

extern const struct stream_runtime cuda_driver;

/* The calling thread's, or -1. */
int cuda_current_device(void);
