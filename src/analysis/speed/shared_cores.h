/* Cores of a shared machine differ for seconds at a time, with nothing to be done about it. */
#pragma once

#include "analysis/speed/fault.h"

/* Whether a replayed fault is too brief and too small to be told from that. It then gets a note. */
bool is_shared_core(const struct fault *fault, const struct pace *pace);
