/* The options of `run`. They become the variables that the job reads, so both have one meaning. */
#pragma once

#include "cli/command.h"
#include "ring/settings.h"

/* Gives the run directory as the user named it. Exits after a mistake. */
const char *run_options_parse(struct settings *settings, const struct command *command,
                              char **words);
