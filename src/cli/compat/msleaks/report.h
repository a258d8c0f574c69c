/* What `steptrace msleaks` prints of one process, in msLeaks's shape. */
#pragma once

#include "analysis/block_survey.h"
#include "cli/compat/msleaks/options.h"

void msleaks_report(const struct msleaks_options *options, const struct memory *memory,
                    const struct block_survey *survey, struct buffer *out);
