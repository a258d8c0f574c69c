/* Turns the stored counters of a process or machine into one interval after another. */
#pragma once

#include "model/host_counter.h"
#include "model/source.h"

#define COUNTER_DEVICE_SIZE 72

struct counter_series {
    enum host_counter counter;
    char device[COUNTER_DEVICE_SIZE]; /* empty for most */
    int64_t value;                    /* at the interval's end */
    int64_t growth;                   /* of a total; -1 if it was not known at the beginning */
    uint32_t reading;                 /* which kind of reading takes it */
    bool is_read;    /* by the reading that ends this interval; if not, ignore it */
    int64_t counted; /* the value up to which growth has been given */
};

/* From one reading to the next of its kind. The first reading comes as an interval of no length. */
struct host_interval {
    int64_t begin_ns, end_ns;
    bool is_brief; /* cut short by the end: the kernel's ticks are too coarse for a rate */
    const struct counter_series *series; /* each keeps its index */
    size_t series_count;
};

/* Visits the intervals that overlap the selection. A machine goes by the steps of a rank on it. */
void host_readings_walk(struct source *source, const struct selection *selection,
                        const struct process *process,
                        void (*visit)(void *context, const struct host_interval *interval),
                        void *context);

/* A total's rate over the interval, or a level at its end. Negative if unknown. */
double host_interval_value(const struct host_interval *interval, size_t index);

/* For output formats, which take whole thousandths. */
static inline int64_t in_thousandths(double value)
{
    return (int64_t)MIN(value * 1000 + 0.5, 4e18);
}
