/* Serves each live view as metrics, and keeps them in a file. */
#pragma once

#include "cli/live/listener.h"

#define METRICS_HELP "serve Prometheus metrics on PORT (loopback only) or HOST:PORT"
#define METRICS_FILE_HELP "keep them in this file, for node_exporter"

struct metrics_options {
    const char *address, *file; /* NULL for what the variables say */
    const char *run_directory;
    /* With it, only this node's ranks are shown, and only by one of the job's launches. */
    const char *job;
    const char *log; /* for warnings; NULL for standard error */
};

/*
 * `listener` is NULL if no metrics are wanted. Opens nothing yet, and fails only for bad values.
 * Unsets the variables, so that no collector of the job publishes too.
 */
int metrics_listen(const struct metrics_options *options, struct live_listener **listener,
                   struct error *err);
