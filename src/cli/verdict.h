/* What `run` reads back from its own launch, once the job has ended. */
#pragma once

#include "analysis/overview.h"

/* Whether any process was traced. Waits a little for the ends of those that have gone. */
bool verdict_await_traces(const char *run_directory, const char *launch);
void verdict_compose(const struct overview *overview, const char *shown_path, struct notes *lines);
/* These three print on standard error. */
void verdict_print_lines(const struct notes *lines);
void verdict_print(const char *run_directory, const char *launch, const char *shown_path);
/* For a launch that leaves the verdict to another. It reads only its own node's files. */
void verdict_print_own_part(const char *node_directory, const char *launch, const char *shown_path);
