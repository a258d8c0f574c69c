/* Shares out the making of summaries. */
#pragma once

#include "analysis/summary/summaries.h"

/* What a worker fails to do is done here. */
void summaries_make_missing(struct summaries *summaries, size_t workers);
