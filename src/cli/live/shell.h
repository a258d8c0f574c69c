/* Runs a user's command line so that it cannot reach the job: no terminal, no stream, no signal. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/*
 * Passes its output on to standard error, and kills its process group at the limit. A failure reads
 * as "exited with status 3". SIGPIPE must be blocked or ignored.
 */
int shell_run(const char *command, struct text input, int64_t limit_ns, struct error *err);
