/* The report in words. */
#pragma once

#include "analysis/overview.h"
#include "cli/reading.h"

/* Without `all_ranks`, what follows the findings is cut down to one screen. */
void report_as_text(const struct overview *overview, bool all_ranks, const struct reading *reading,
                    struct buffer *out);
/* One sentence, as "2 ranks ran 30 steps; a typical step took 33.1 ms." */
void report_headline(const struct overview *overview, struct buffer *out);
