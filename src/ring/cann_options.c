#include "ring/cann_options.h"

#include <stdlib.h>

#define PIPE_UTILIZATION 1

const struct cann_source cann_sources[CANN_SOURCE_COUNT] = {
    [CANN_AIC_METRICS] = {"aic-metrics", 0x4},
    {"l2", 0x10},
    {"aicpu", 0x8},
    {"training-trace", 0x40},
    {"model-execution", 0x1000200},
    {"hardware-mem", .key = 3},
    {"io", .key = 5},
    {"interconnection", .key = 6},
    {"dvpp", .key = 7},
    {"cpu", .key = 13},
};

static const char *const aic_metrics[] = {
    "ArithmeticUtilization", "PipeUtilization", "Memory",  "MemoryL0",
    "ResourceConflictRatio", "MemoryUB",        "L2Cache",
};

static int read_aic_metrics(struct cann_options *options, struct error *err)
{
    const char *name = getenv(VARIABLE_AIC_METRICS);
    if (!name || !*name)
        return 0;
    for (size_t i = 0; i < COUNT_OF(aic_metrics); i++) {
        if (strcmp(name, aic_metrics[i]) == 0) {
            *options = (struct cann_options){1U << CANN_AIC_METRICS, (int)i};
            return 0;
        }
    }
    return error_set(err,
                     "unknown AI Core metrics '%s': use ArithmeticUtilization, PipeUtilization, "
                     "Memory, MemoryL0, MemoryUB, ResourceConflictRatio or L2Cache",
                     name);
}

static int read_sources(struct cann_options *options, struct error *err)
{
    for (const char *at = getenv(VARIABLE_CANN_PROFILE); at && *at; at += *at == ',') {
        struct text name = {at, strcspn(at, ",")};
        int source = 0;
        while (source < CANN_SOURCE_COUNT && !text_equal(name, text_of(cann_sources[source].name)))
            source++;
        if (source == CANN_SOURCE_COUNT)
            return error_set(err,
                             "unknown CANN source '%.*s': use aic-metrics, l2, aicpu, "
                             "training-trace, model-execution, hardware-mem, io, interconnection, "
                             "dvpp or cpu",
                             (int)name.size, name.data);
        options->sources |= 1U << source;
        at += name.size;
    }
    return 0;
}

int cann_options_read(struct cann_options *options, const struct settings *settings,
                      struct error *err)
{
    struct cann_options wanted = {.aic_metrics = PIPE_UTILIZATION};
    *options = (struct cann_options){.aic_metrics = NO_AIC_METRICS};
    if (read_aic_metrics(&wanted, err) < 0 || read_sources(&wanted, err) < 0)
        return -1;
    /* Whoever names a lower level may mean to open the windows with `ctl`. */
    const char *level = getenv(VARIABLE_LEVEL);
    bool may_have_windows =
        settings->level == LEVEL_KERNEL || (settings->level != LEVEL_OP && level && *level);
    if (wanted.sources && !may_have_windows)
        return error_set(err, "CANN's profiler runs in windows at level kernel: add --steps, "
                              "--delay or --duration, without --level op");
    *options = wanted;
    return 0;
}
