/* Cores of a shared machine differ for seconds at a time, with nothing to be done about it. */
#pragma once

#include "analysis/speed/fault.h"

/* Whether a replayed fault is too brief and too small to be told from that. It then gets a note. */
bool is_shared_core(const struct fault *fault, const struct pace *pace);
/*
 * How much of a step the worst rank gives its core to its own threads, as they move its data. The
 * last to arrive always does, so that is an effect of being late and no cause.
 */
double own_transfer_ns(const struct fault *fault, const struct pace *pace);
