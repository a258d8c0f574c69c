/* How much each host counter grew, and how high it or its rate went. */
#pragma once

#include "analysis/host_readings.h"

struct counter_summary {
    enum host_counter counter;
    char device[COUNTER_DEVICE_SIZE];
    int64_t total; /* its growth; -1 for a level */
    int64_t last;  /* as the kernel gave it */
    int64_t readings, elapsed_ns;
    /* In measure_shown_unit(); negative if unknown. `p98` is up to 1% too high. */
    double mean, peak, p98;
};

struct counter_summaries {
    struct counter_summary *items; /* a device's come together, and an idle device has none */
    size_t count;
};

/* Of a process or a machine. The caller frees `items`. */
struct counter_summaries counters_summarise(struct source *source,
                                            const struct selection *selection,
                                            const struct process *process);
