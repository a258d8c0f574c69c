/*
 * The process beside `run`, or beside the collector where there is none, that reads the run while
 * the job goes on. It is apart so that no slow disk, long look or fault in one can hold up a signal
 * or cost the job its exit status.
 */
#pragma once

#include <sys/types.h>

#include "cli/live/listener.h"
#include "cli/live/on_finding.h"

struct lookout_options {
    const char *run_directory;
    const char *launch, *shown_path; /* both NULL beside a collector */
    struct on_finding_options on_finding;
    struct live_listener *listener; /* may be NULL */
};

struct lookout {
    pid_t pid;
    int line; /* -1 if there is none */
};

enum lookout_outcome {
    LOOKOUT_GONE,      /* before the launch ended */
    LOOKOUT_CUT_SHORT, /* it died of its last look, or a signal ended the wait for it */
    LOOKOUT_TOLD,
};

/* Call it before any thread starts. Of all descriptors, the lookout keeps standard error. */
void lookout_start(struct lookout *lookout, const struct lookout_options *options);
/* Once the launch is whole on disk. Waits for the verdict. */
enum lookout_outcome lookout_finish(struct lookout *lookout, bool has_failed);
