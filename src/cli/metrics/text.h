/* A view in Prometheus's text format. A value that is not known has no series. */
#pragma once

#include "cli/live/view.h"

#define METRICS_MAX_FINDINGS 64
#define METRICS_MAX_CULPRITS 256
#define METRICS_MAX_LABEL 256

struct metrics_origin {
    const char *run;
    const char *node; /* only its ranks get figures; NULL for those of all */
    int64_t read_ns;  /* since the epoch */
    bool has_ended;
    const char *namesake; /* what `node` is called if another has its name; may be NULL */
};

bool metrics_show_rank(const struct metrics_origin *origin, const struct live_rank *rank);
void metrics_text(const struct live_view *view, const struct metrics_origin *origin,
                  struct buffer *out);
/* Of the start of such a text: 0 while the run goes on, then 1, and 2 if it has the findings. */
int metrics_finality(const char *text);
