/* Makes a source give all its times on one clock. */
#pragma once

#include "analysis/ranks/clocks.h"

/* Reads the whole run once if it has several nodes. A second call does nothing. */
void source_align(struct source *source);
/* What was applied; empty if nothing was. */
struct clocks source_clocks(const struct source *source);
/* NULL for the reference, and before the source is aligned. */
const struct clock_curve *source_clock_ahead(const struct source *source, const char *host);
