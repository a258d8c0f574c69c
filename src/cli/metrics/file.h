/* Metrics as a file, for node_exporter's textfile collector. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Replaces it whole. All may read it, as node_exporter runs as a user of its own. */
int metrics_file_write(const char *path, struct text text, struct error *err);
/* Whether it was written since then, and is a better last word on the run than `text`. */
bool metrics_file_outranks(const char *path, int64_t since_ns, struct text text);
