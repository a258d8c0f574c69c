/* A process's restart count holds both Slurm's requeues and torchrun's restarts since the last. */
#pragma once

#define RESTARTS_PER_REQUEUE 1000000
