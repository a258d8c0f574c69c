/* The prompt of --dynamic, which opens and closes windows of detail in a running job. */
#pragma once

#include <sys/types.h>

#include "cli/compat/msprof/collection.h"
#include "cli/compat/msprof/flags.h"

struct prompt {
    pid_t pid;
    int job_is_running; /* closed when it no longer is */
};

/* For the processes of --pid. Gives the exit status. */
int dynamic_attach(const struct msprof_flags *flags, const char *output);
/* Starts the prompt beside the job that this process is about to trace, and gives it our input. */
int dynamic_start(struct prompt *prompt, const struct msprof_flags *flags, const char *output,
                  const char *run, struct error *err);
/* Once the job has ended. False if something failed, which has then been said. */
bool dynamic_finish(const struct prompt *prompt);
