/* The commands of sysTrace_cli, as orders to every job that runs on this node. */
#pragma once

#include "cli/command.h"

/* `words` start with the action. Exits after a mistake, and gives the exit status. */
int systrace_control(const struct command *command, char **words, const char *run);
