/* The options of `run`. They become the variables that the job reads, so both have one meaning. */
#pragma once

#include "cli/command.h"
#include "cli/counters_only.h"

/* Gives the run directory as the user named it. Sets `alone` if no command is left in `words`.
 * Exits after a mistake. */
const char *run_options_parse(struct settings *settings, struct counters_only *alone,
                              const struct command *command, char **words);
