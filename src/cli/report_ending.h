/* How the job ended, in words. */
#pragma once

#include "analysis/overview.h"

/* Follows a subject, as in "exited with status 1 after 3.20 s." */
void report_ending(const struct attempt *attempt, struct buffer *out);
/* A sentence between `before` and `after`, if signals ended ranks and nothing else says so. */
void report_killed_ranks(const struct overview *overview, const char *before, const char *after,
                         struct buffer *out);
