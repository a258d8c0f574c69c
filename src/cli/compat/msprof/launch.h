/* msprof's flags for a collection, as the words and the environment of `steptrace run`. */
#pragma once

#include "cli/compat/msprof/collection.h"
#include "cli/compat/msprof/flags.h"

/* The application's words, ended by NULL; none without one. Exits after a mistake. */
void launch_read_application(const struct msprof_flags *flags, struct path_list *words);
/* Where the PROF directories go, as an absolute path. */
int launch_find_output(const struct msprof_flags *flags, char **application, char *output,
                       struct error *err);
/* What the exports of this collection hold. */
struct collection launch_describe(const struct msprof_flags *flags);
/* Sets the variables of --environment, and warns of what cannot be honoured here. */
void launch_make_words(const struct msprof_flags *flags, const char *run, char **application,
                       struct path_list *words);
/* Warns of each flag that needed a device or CANN, if the run shows none. */
void launch_warn_of_absent_devices(const struct msprof_flags *flags, const char *run);
