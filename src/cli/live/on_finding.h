/* Hands each change of a finding to the user's command, one at a time, from a thread of its own. */
#pragma once

#include "cli/live/view.h"

struct on_finding_options {
    char *command; /* for sh; NULL for none */
    int64_t limit_ns;
};

/* Takes both variables out of the environment, so that the job starts no second reader. */
int on_finding_read_options(struct on_finding_options *options, struct error *err);

struct on_finding;

/* With `log_path`, that file stands in for standard error once there is a finding. */
struct on_finding *on_finding_start(struct on_finding_options options, const char *log_path);
/* With `is_shared`, files in the run keep another judge from telling the same again. */
void on_finding_take(struct on_finding *runner, const struct live_view *view, bool is_shared);
/* Whether all were handed over in time. A negative `patience_ns` is no limit. */
bool on_finding_await(struct on_finding *runner, int64_t patience_ns);
