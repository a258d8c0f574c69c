/*
 * Runs the recorded steps again without some faults. Work keeps its length, less the fault's
 * share. A call finishes as long after its last issue as it really did, and a wait ends with the
 * calls that it waited for.
 */
#pragma once

#include "analysis/speed/fault.h"

/* Sets each fault's cost. Gives the slowdown of all together, over the steps that any touches. */
double replay(struct faults *faults, struct pace *pace);
