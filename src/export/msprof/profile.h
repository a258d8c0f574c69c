/* msprof's PROF directory, which holds one rank. */
#pragma once

#include "export/msprof/options.h"
#include "export/msprof/survey.h"

#define PROF_PREFIX "PROF_"
#define PROF_OUTPUT "mindstudio_profiler_output"
#define PROF_ANALYSES "analyze"

/* `count` is of the process's collections, from 1. */
struct label prof_directory_name(int count, int64_t begin_ns, int64_t pid);
/* Makes what is missing of the directory, and adds an export beside any earlier ones. */
int prof_directory_write(const char *path, const struct msprof_survey *survey,
                         const struct msprof_options *options, struct error *err);
