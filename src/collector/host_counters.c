#include "collector/host_counters.h"

#include <stdlib.h>

#include "base/clock.h"
#include "collector/device_counters.h"
#include "collector/host_machine.h"
#include "collector/host_process.h"

#define FLUSH_INTERVAL_NS NS_PER_SECOND
/* The collector drains no ring while it reads, so reading gets a tenth of the time at most. */
#define DUTY 10
/* One slow reading is more likely a busy CPU than a slow source. */
#define SLOW_READINGS_NEEDED 5

struct counter_observer {
    struct observer observer;
    struct host_reading reading;
    struct watched *watched; /* NULL if it has files of its own, as `own` */
    struct process own;
    struct trace_writer *writer;
    struct observer *devices; /* of a machine without a job */
    uint32_t generation;
    int64_t interval_ns, flushed_ns, reading_due_ns;
    int64_t slow_count, least_slow_ns;
};

static void write_counter(struct counter_observer *counters, int64_t now_ns, struct counter counter)
{
    struct event event = {EVENT_COUNTER, .time_ns = now_ns, .step = NO_STEP, .counter = counter};
    if (counters->watched)
        watched_post(counters->watched, &event);
    else
        trace_writer_add(counters->writer, &event);
}

static void write_reading(struct counter_observer *counters, int64_t now_ns)
{
    struct host_reading *reading = &counters->reading;
    bool afresh = counters->generation != trace_writer_generation(counters->writer);
    counters->generation = trace_writer_generation(counters->writer);
    for (uint32_t i = 0; i < reading->names.count; i++) {
        struct host_value *value = &reading->values[i];
        /* A posted name must last, and a process's counters have no device in theirs. */
        struct text name = counters->watched ? text_of(host_counter_name(value->counter))
                                             : table_text(&reading->names, i);
        const char *unit = measure_unit(host_counter_measure(value->counter));
        if (value->changed || afresh)
            write_counter(counters, now_ns, (struct counter){name, text_of(unit), value->value});
        value->changed = false;
    }
    write_counter(counters, now_ns,
                  (struct counter){text_of(HOST_READING), text_of("ns"), counters->interval_ns});
}

static void slow_down_if_costly(struct counter_observer *counters, int64_t cost_ns)
{
    counters->least_slow_ns =
        counters->slow_count ? MIN(counters->least_slow_ns, cost_ns) : cost_ns;
    counters->slow_count = cost_ns * DUTY > counters->interval_ns ? counters->slow_count + 1 : 0;
    if (counters->slow_count < SLOW_READINGS_NEEDED)
        return;
    counters->slow_count = 0;
    counters->interval_ns = MAX(counters->least_slow_ns * DUTY, counters->interval_ns * 2);
    process_note(counters->reading.owner,
                 "Some host counters are slow to read, so they were read less often than asked.");
}

static void take_reading(struct counter_observer *counters, int64_t now_ns)
{
    if (!(counters->reading.owner->facts.host.sources & HOST_COUNTER_SOURCES))
        return;
    int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
    if (counters->reading.owner->facts.role == ROLE_MACHINE)
        host_machine_read(&counters->reading);
    else if (!host_process_read(&counters->reading))
        return;
    int64_t cost_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;
    write_reading(counters, now_ns);
    slow_down_if_costly(counters, cost_ns);
}

static void look(struct observer *observer, int64_t now_ns)
{
    struct counter_observer *counters = (struct counter_observer *)observer;
    if (now_ns >= counters->reading_due_ns) {
        take_reading(counters, now_ns);
        /* On a common grid, so that the collector wakes once for all processes. */
        int64_t interval_ns = counters->interval_ns;
        counters->reading_due_ns = (now_ns + interval_ns * 3 / 2) / interval_ns * interval_ns;
    }
    observer->due_ns = counters->reading_due_ns;
    if (counters->devices) {
        counters->devices->look(counters->devices, now_ns);
        observer->due_ns = MIN(observer->due_ns, counters->devices->due_ns);
    }
    if (!counters->watched && now_ns - counters->flushed_ns >= FLUSH_INTERVAL_NS) {
        trace_writer_flush(counters->writer);
        counters->flushed_ns = now_ns;
    }
}

static void finish(struct observer *observer, int64_t now_ns)
{
    struct counter_observer *counters = (struct counter_observer *)observer;
    take_reading(counters, now_ns);
    if (counters->devices)
        counters->devices->close(counters->devices, now_ns);
    if (!counters->watched) {
        counters->own.end_ns = now_ns;
        counters->own.ended = true;
        trace_writer_flush(counters->writer);
        trace_writer_close(counters->writer);
    }
    host_reading_free(&counters->reading);
    free(counters);
}

static struct observer *start(struct counter_observer *counters, struct process *owner)
{
    counters->observer = (struct observer){look, finish, .fd = -1};
    counters->reading = (struct host_reading){owner, ""};
    counters->interval_ns = NS_PER_SECOND / owner->facts.host.counter_hz;
    look(&counters->observer, MAX(owner->begin_ns, owner->end_ns));
    return &counters->observer;
}

static bool has_own_counters(const struct process *process)
{
    return process->facts.host.sources & HOST_COUNTER_SOURCES & ~(1U << HOST_NETWORK);
}

struct observer *process_counters_open(struct watched *watched)
{
    if (!has_own_counters(&watched->process))
        return NULL;
    struct counter_observer *counters = xcalloc(1, sizeof *counters);
    counters->watched = watched;
    counters->writer = watched->writer;
    return start(counters, &watched->process);
}

static struct observer *start_with_files(const char *run_directory, const struct process *process,
                                         struct error *err)
{
    struct counter_observer *counters = xcalloc(1, sizeof *counters);
    counters->own = *process;
    counters->writer = trace_writer_open(run_directory, &counters->own, err);
    if (counters->writer)
        return start(counters, &counters->own);
    free(counters);
    return NULL;
}

static struct observer *open_machine(const char *run_directory, const struct process *first,
                                     struct error *err)
{
    struct process machine;
    process_init(&machine);
    machine.facts.role = ROLE_MACHINE;
    machine.facts.host = first->facts.host;
    machine.begin_ns = machine.end_ns = MAX(first->begin_ns, first->end_ns);
    machine.facts.storage_limit = first->facts.storage_limit;
    STRING_COPY(machine.host, first->host);
    STRING_COPY(machine.boot, first->boot);
    return start_with_files(run_directory, &machine, err);
}

struct observer *machine_counters_open(const char *run_directory, const struct process *first)
{
    struct error ignored;
    return first->facts.host.sources & HOST_COUNTER_SOURCES
               ? open_machine(run_directory, first, &ignored)
               : NULL;
}

struct observer *machine_alone_open(const char *run_directory, const struct process *launcher,
                                    struct error *err)
{
    struct observer *observer = open_machine(run_directory, launcher, err);
    if (!observer || !launcher->facts.host.device_sources)
        return observer;
    struct counter_observer *counters = (struct counter_observer *)observer;
    counters->devices = machine_devices_open(&counters->own, counters->writer, err);
    if (counters->devices)
        return observer;
    if (launcher->facts.host.sources & HOST_COUNTER_SOURCES) {
        process_note(&counters->own, "Only the host was read, as %s.", err->message);
        return observer;
    }
    finish(observer, counters->own.end_ns);
    return NULL;
}

struct observer *outside_counters_open(const char *run_directory, const struct process *process,
                                       struct error *err)
{
    return start_with_files(run_directory, process, err);
}
