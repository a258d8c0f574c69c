/* What `run` reads back from its own launch, once the job has ended. */
#pragma once

#include "analysis/overview.h"
#include "cli/live/view.h"

/* To read more would keep the job's nodes for many seconds after its end. */
#define VERDICT_MOST_BYTES (INT64_C(128) << 20)

/* Whether any process was traced. Waits a little for the ends of those that have gone. */
bool verdict_await_traces(const char *run_directory, const char *launch);
void verdict_compose(const struct overview *overview, const char *shown_path, struct notes *lines);
/* For a run that is too large to read whole, from the last look. */
void verdict_compose_brief(const struct live_view *view, const struct source *source,
                           const char *shown_path, struct notes *lines);
/* The rest print on standard error. */
void verdict_print_lack(const char *why, const char *shown_path);
void verdict_print_lines(const struct notes *lines);
void verdict_print(const char *run_directory, const char *launch, const char *shown_path);
/* For a launch that leaves the verdict to another. It reads only its own node's files. */
void verdict_print_own_part(const char *node_directory, const char *launch, const char *shown_path);
