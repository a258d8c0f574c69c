/* The values of --aic-metrics and --cann-profile: what only CANN's own profiler measures. */
#pragma once

#include "ring/settings.h"

#define VARIABLE_AIC_METRICS "STEPTRACE_AIC_METRICS"
#define VARIABLE_CANN_PROFILE "STEPTRACE_CANN_PROFILE"
/* In the run, with a folder for each process. */
#define CANN_FOLDER "cann-profiler"

/* aclprof switches each on by bits of its mask, or by a key that takes a rate. */
struct cann_source {
    const char *name;
    uint64_t mask;
    int key;
};

#define CANN_SOURCE_COUNT 10
#define CANN_AIC_METRICS 0 /* its place among the sources */
#define NO_AIC_METRICS 0xff
extern const struct cann_source cann_sources[CANN_SOURCE_COUNT];

struct cann_options {
    unsigned sources; /* a bit for each; with none, mspti records the windows */
    int aic_metrics;  /* as aclprof numbers them */
};

/* After a mistake there are no sources. */
int cann_options_read(struct cann_options *options, const struct settings *settings,
                      struct error *err);
