/* Summaries kept beside a node's trace files. They are a cache: without them a run is whole. */
#pragma once

#include "analysis/summary/summaries.h"

/* Gives the number of ranks that were stored, or -1. */
int64_t summary_files_store(const struct summaries *summaries, const char *directory,
                            struct error *err);
/* For `summary_help`, on a run of our own. It passes over those that are stale or damaged. */
void summary_files_load(struct summaries *summaries);
