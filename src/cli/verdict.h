/* What `run` reads back from its own launch, once the job has ended. */
#pragma once

#include "ring/settings.h"

/* Whether any process was traced. Waits a little for the ends of those that have gone. */
bool verdict_await_traces(const struct settings *settings);
/* On standard error. */
void verdict_print(const struct settings *settings, const char *shown_path);
