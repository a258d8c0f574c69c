/* Runs the user's command as if steptrace were not there: same terminal, signals and status. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/error.h"
#include "cli/witness.h"

struct job {
    pid_t pid;
    int status;           /* as from waitpid */
    int64_t signalled_ns; /* when it was first told to stop; else 0 */
    sigset_t handled, outer_mask;
    struct witness witness;
};

/* The file that `name` would run, by PATH. */
int job_find_program(const char *name, char *path, size_t capacity, struct error *err);
int job_start(struct job *job, const char *program, char **words, struct error *err);
/* Passes signals on for up to `timeout_ms`, or without limit if that is 0. True once it ended. */
bool job_wait(struct job *job, int timeout_ms);
/* Ends this process as the job ended. */
_Noreturn void job_exit_alike(const struct job *job);
