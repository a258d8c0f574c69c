/* What msprof does with a PROF directory once the data is in: export, analysis and query. */
#pragma once

#include "cli/compat/msprof/collection.h"
#include "cli/compat/msprof/flags.h"

/* A line on standard output, as msprof words its progress. */
void msprof_inform(const char *format, ...) PRINTF_LIKE(1, 2);
/* Gives each rank of the launch in `directory` one of its own, and lists them all. */
int processing_split(struct path_list *all, const char *directory, struct error *err);
/* Does what the flags ask for with each absolute path. A failure is printed, and the rest go on. */
bool processing_run(const struct msprof_flags *flags, const struct path_list *directories);
void processing_tell_saved(const struct path_list *directories);
