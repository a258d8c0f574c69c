#pragma once

#include "base/grid.h"

/* Adds a row for each vendor's counters: state, subject and remark. */
void doctor_check_counters(struct grid *grid);
