/* The rows of `doctor` about CUDA kernels and memory. */
#pragma once

#include "base/grid.h"

void doctor_check_cuda(struct grid *grid);
