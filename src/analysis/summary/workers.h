/* Shares out the making of summaries. Workers are processes, so no source need be thread-safe. */
#pragma once

#include "analysis/summary/summaries.h"

/* What a worker fails to do is done here. */
void summaries_make_missing(struct summaries *summaries, size_t workers);
