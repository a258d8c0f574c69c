#pragma once

#include "export/msprof/options.h"
#include "export/msprof/survey.h"

/* msprof's query table: a row for the host, and one for each device. */
void query_describe(const struct msprof_survey *survey, const struct msprof_options *options,
                    struct buffer *out);
