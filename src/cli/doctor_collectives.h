#pragma once

#include "base/grid.h"

/* Adds a row about HCCL and NCCL. */
void doctor_check_collectives(struct grid *grid);
