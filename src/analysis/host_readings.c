#include "analysis/host_readings.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/step_windows.h"
#include "base/table.h"

/* The reading that ends the last chosen interval comes after the selection. */
#define READ_ON_NS (10 * NS_PER_SECOND)

struct readings {
    const struct process *owner;
    struct table names, kinds; /* of counters, and of the events that end readings */
    struct counter_series *series;
    int64_t *last_ns; /* for each kind; -1 before its first reading */
    size_t capacity, kind_capacity;
};

/* Each of a machine's accelerators is read by itself. */
static uint32_t add_kind(struct readings *readings, const struct counter_series *series)
{
    char name[2 * COUNTER_DEVICE_SIZE];
    bool is_apart = series->counter >= FIRST_CARD_COUNTER && *series->device;
    snprintf(name, sizeof name, "%s%c%s", host_counter_reading(series->counter),
             is_apart ? HOST_DEVICE_MARK : '\0', series->device);
    size_t known = readings->kinds.count;
    uint32_t kind = table_add(&readings->kinds, text_of(name));
    ARRAY_RESERVE(readings->last_ns, readings->kind_capacity, (size_t)kind + 1);
    if (kind == known)
        readings->last_ns[kind] = -1;
    return kind;
}

static void take_value(struct readings *readings, const struct counter *stored)
{
    uint32_t index = table_find(&readings->names, stored->name);
    if (stored->value < 0 &&
        (index == TABLE_MISSING || readings->series[index].counter < FIRST_CARD_COUNTER))
        return;
    if (index == TABLE_MISSING) {
        struct counter_series series = {.counted = -1};
        struct text device;
        if (!host_counter_parse(stored->name, &series.counter, &device))
            return;
        text_copy(series.device, sizeof series.device, device);
        series.reading = add_kind(readings, &series);
        if (series.counter >= FIRST_CARD_COUNTER && !device.size)
            STRING_COPY(series.device, readings->owner->device);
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

static struct host_interval end_reading(struct readings *readings, uint32_t kind,
                                        const struct event *event)
{
    int64_t begin_ns = readings->last_ns[kind] < 0 ? event->time_ns : readings->last_ns[kind];
    int64_t end_ns = readings->last_ns[kind] = MAX(event->time_ns, begin_ns);
    for (size_t i = 0; i < readings->names.count; i++) {
        struct counter_series *series = &readings->series[i];
        series->is_read = series->reading == kind && series->value >= 0;
        if (series->is_read)
            count_growth(series);
        else if (series->reading == kind)
            series->counted = -1;
    }
    return (struct host_interval){begin_ns, end_ns, end_ns - begin_ns < event->counter.value / 2,
                                  readings->series, readings->names.count};
}

static bool all_are_past(const struct readings *readings, int64_t time_ns)
{
    for (size_t kind = 0; kind < readings->kinds.count; kind++)
        if (readings->last_ns[kind] <= time_ns)
            return false;
    return readings->kinds.count > 0;
}

static void read_windows(struct step_windows *windows, struct source *source,
                         const struct selection *selection, const struct process *process)
{
    const struct process *rank = source_chosen_rank_of(source, selection, process);
    if (!rank)
        return;
    struct selection wanted = *selection;
    wanted.skips_detail = true;
    struct cursor *cursor = source->read(source, rank, &wanted);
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
    if (!process_has_counters(process))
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
    wanted.skips_detail = true;
    struct readings readings = {process};
    ARRAY_RESERVE(readings.series, readings.capacity, HOST_COUNTER_COUNT);
    ARRAY_RESERVE(readings.last_ns, readings.kind_capacity, 1);
    struct cursor *cursor = source->read(source, process, &wanted);
    for (struct event event;
         !all_are_past(&readings, chosen.to_ns) && cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COUNTER)
            continue;
        uint32_t kind = table_find(&readings.kinds, event.counter.name);
        if (kind == TABLE_MISSING) {
            take_value(&readings, &event.counter);
            continue;
        }
        struct host_interval interval = end_reading(&readings, kind, &event);
        if (selection_overlaps(&chosen, interval.begin_ns, interval.end_ns) &&
            (!windows.count || step_windows_overlap(&windows, interval.begin_ns, interval.end_ns)))
            visit(context, &interval);
    }
    cursor->close(cursor);
    table_free(&readings.names);
    table_free(&readings.kinds);
    free(readings.series);
    free(readings.last_ns);
}

double host_interval_value(const struct host_interval *interval, size_t index)
{
    const struct counter_series *series = &interval->series[index];
    enum measure measure = host_counter_measure(series->counter);
    if (!series->is_read)
        return -1;
    if (!measure_is_total(measure))
        return measure_level(measure, series->value);
    if (series->growth < 0 || interval->is_brief)
        return -1;
    return measure_rate(measure, series->growth, interval->end_ns - interval->begin_ns);
}
