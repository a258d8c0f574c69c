/* Samples the stacks of the threads that are on a CPU. */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"

/* NULL unless the process asked for it. */
struct observer *cpu_sampler_open(struct watched *watched);
