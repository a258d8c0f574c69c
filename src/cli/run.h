/* `steptrace run`, for a front end that has more to do once the job has ended. */
#pragma once

#include "cli/command.h"
#include "cli/job.h"

/*
 * Takes the words of `run`, and prints its verdict or why it failed. False if it failed. Otherwise
 * the caller ends with job_exit_alike(), and signals are blocked as `job` tells.
 */
bool run_to_the_end(const struct command *command, char **words, struct job *job);
