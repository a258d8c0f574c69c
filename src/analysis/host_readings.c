#include "analysis/host_readings.h"

#include <stdlib.h>

#include "analysis/step_windows.h"
#include "base/table.h"

/* The reading that ends the last chosen interval comes after the selection. */
#define READ_ON_NS (10 * NS_PER_SECOND)

struct readings {
    struct table names;
    struct counter_series *series;
    size_t capacity;
    int64_t last_ns; /* -1 before the first reading */
};

static void take_value(struct readings *readings, const struct counter *stored)
{
    if (stored->value < 0)
        return;
    uint32_t index = table_find(&readings->names, stored->name);
    if (index == TABLE_MISSING) {
        struct counter_series series = {.counted = -1};
        struct text device;
        if (!host_counter_parse(stored->name, &series.counter, &device))
            return;
        text_copy(series.device, sizeof series.device, device);
        index = table_add(&readings->names, stored->name);
        ARRAY_RESERVE(readings->series, readings->capacity, (size_t)index + 1);
        readings->series[index] = series;
    }
    readings->series[index].value = stored->value;
}

/* iowait can step back a little and return; a total that falls far has been reset. */
static void count_growth(struct counter_series *series)
{
    bool starts_afresh = series->counted < 0 || series->value < series->counted / 2;
    series->growth = starts_afresh ? -1 : MAX(series->value - series->counted, 0);
    series->counted = starts_afresh ? series->value : MAX(series->value, series->counted);
}

static struct host_interval end_reading(struct readings *readings, const struct event *event)
{
    int64_t begin_ns = readings->last_ns < 0 ? event->time_ns : readings->last_ns;
    readings->last_ns = MAX(event->time_ns, begin_ns);
    for (size_t i = 0; i < readings->names.count; i++)
        count_growth(&readings->series[i]);
    return (struct host_interval){begin_ns, readings->last_ns,
                                  readings->last_ns - begin_ns < event->counter.value / 2,
                                  readings->series, readings->names.count};
}

static void read_windows(struct step_windows *windows, struct source *source,
                         const struct selection *selection, const struct process *process)
{
    const struct process *rank = source_chosen_rank_of(source, selection, process);
    if (!rank)
        return;
    struct cursor *cursor = source->read(source, rank, selection);
    for (struct event event; cursor->next(cursor, &event);)
        if (event.kind == EVENT_STEP)
            step_windows_add(windows, &selection->steps, &event);
    cursor->close(cursor);
}

void host_readings_walk(struct source *source, const struct selection *selection,
                        const struct process *process,
                        void (*visit)(void *context, const struct host_interval *interval),
                        void *context)
{
    if (!(process->facts.host.sources & HOST_COUNTER_SOURCES) || process->role == ROLE_LAUNCHER)
        return;
    struct selection chosen = *selection, wanted = SELECT_EVERYTHING;
    struct step_windows windows = {0};
    if (process->role == ROLE_MACHINE) {
        /* One machine's record may span several attempts. */
        chosen.from_ns = MAX(chosen.from_ns, source_attempt(source)->begin_ns);
        chosen.to_ns = MIN(chosen.to_ns, source_attempt(source)->end_ns);
    }
    if (selection->steps.count) {
        read_windows(&windows, source, selection, process);
        if (!step_windows_narrow(&windows, &chosen))
            return;
    }
    /* Only changes are stored, so nothing before the selection can be skipped. */
    wanted.to_ns = saturating_add(chosen.to_ns, READ_ON_NS);
    struct readings readings = {.last_ns = -1};
    ARRAY_RESERVE(readings.series, readings.capacity, HOST_COUNTER_COUNT);
    struct cursor *cursor = source->read(source, process, &wanted);
    for (struct event event; readings.last_ns <= chosen.to_ns && cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COUNTER)
            continue;
        if (!text_equal(event.counter.name, text_of(HOST_READING))) {
            take_value(&readings, &event.counter);
            continue;
        }
        struct host_interval interval = end_reading(&readings, &event);
        if (selection_overlaps(&chosen, interval.begin_ns, interval.end_ns) &&
            (!windows.count || step_windows_overlap(&windows, interval.begin_ns, interval.end_ns)))
            visit(context, &interval);
    }
    cursor->close(cursor);
    table_free(&readings.names);
    free(readings.series);
}

double host_interval_value(const struct host_interval *interval, size_t index)
{
    const struct counter_series *series = &interval->series[index];
    enum measure measure = host_counter_measure(series->counter);
    if (!measure_is_total(measure))
        return (double)series->value;
    if (series->growth < 0 || interval->is_brief)
        return -1;
    return measure_rate(measure, series->growth, interval->end_ns - interval->begin_ns);
}
