/* The tables of host usage, and every counter of the host and the devices. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/counters.h"
#include "export/msprof/database.h"
#include "export/msprof/sheet.h"
#include "export/msprof/timeline.h"
#include "model/device_counter.h"

#define KB 1024.0
#define CLOCK_NAME "AI Core Freq"
/* msprof recommends so much that the 98th percentile fills this share of it. */
#define RECOMMENDED_LOAD 0.8

struct counter_walk {
    struct msprof_writing *writing;
    const struct process *owner;
};

static const struct counter_summary unknown = {.mean = -1, .peak = -1, .p98 = -1};

static enum msprof_layer layer_of(enum host_counter counter)
{
    if (counter >= FIRST_CARD_COUNTER)
        return counter == CARD_CLOCK              ? LAYER_CLOCK
               : counter <= CARD_MEMORY_AVAILABLE ? LAYER_DEVICE_MEMORY
                                                  : LAYER_DEVICE_COUNTERS;
    if (counter >= MACHINE_TCP_RETRANSMITS)
        return LAYER_NETWORK;
    bool is_of_machine = counter >= MACHINE_CPUS;
    if (counter >= (is_of_machine ? MACHINE_DISK_PRESSURE : PROCESS_DISK_READ))
        return LAYER_DISK;
    return counter >= (is_of_machine ? MACHINE_MEMORY_TOTAL : PROCESS_RESIDENT) ? LAYER_MEMORY
                                                                                : LAYER_CPU;
}

/* False for an accelerator that was not chosen. */
static bool find_device(const struct msprof_writing *writing, enum host_counter counter,
                        const char *label, struct device *device)
{
    *device = (struct device){DEVICE_CPU};
    return counter < FIRST_CARD_COUNTER || (survey_parse_device(label, device) &&
                                            msprof_device_is_chosen(writing->options, *device));
}

static void draw_interval(void *context, const struct host_interval *interval)
{
    const struct counter_walk *walk = context;
    for (size_t i = 0; i < interval->series_count; i++) {
        const struct counter_series *series = &interval->series[i];
        double value = host_interval_value(interval, i);
        char name[2 * COUNTER_DEVICE_SIZE];
        struct prof_track track = {layer_of(series->counter), .name = name};
        if (value < 0 ||
            !find_device(walk->writing, series->counter, series->device, &track.device))
            continue;
        snprintf(name, sizeof name, "%s%s%s", host_counter_name(series->counter),
                 *series->device ? " " : "", series->device);
        if (track.layer == LAYER_CLOCK && track.device.kind == DEVICE_NPU)
            track.name = CLOCK_NAME;
        enum measure measure = host_counter_measure(series->counter);
        int64_t time_ns = measure_is_total(measure) ? interval->begin_ns : interval->end_ns;
        const char *unit = measure_shown_unit(measure);
        prof_timeline_counter(walk->writing->timeline, &track, unit, time_ns, value);
        prof_database_add_counter(walk->writing->database, name, unit, time_ns, value);
    }
}

static struct counter_summaries write_all_of(struct msprof_writing *writing, struct sheet *sheet,
                                             const struct process *owner)
{
    const struct msprof_survey *survey = writing->survey;
    if (!owner || !process_has_counters(owner))
        return (struct counter_summaries){0};
    host_readings_walk(survey->source, &survey->selection, owner, draw_interval,
                       &(struct counter_walk){writing, owner});
    struct counter_summaries all = counters_summarise(survey->source, &survey->selection, owner);
    for (size_t i = 0; i < all.count; i++) {
        const struct counter_summary *row = &all.items[i];
        struct device device;
        if (!find_device(writing, row->counter, row->device, &device))
            continue;
        if (device.kind == DEVICE_CPU)
            sheet_string(sheet, "host");
        else
            sheet_integer(sheet, device.index);
        sheet_string(sheet, *row->device                  ? row->device
                            : owner->role == ROLE_MACHINE ? "machine"
                                                          : "process");
        sheet_string(sheet, host_counter_name(row->counter));
        sheet_string(sheet, measure_shown_unit(host_counter_measure(row->counter)));
        sheet_real(sheet, row->mean);
        sheet_real(sheet, row->p98);
        sheet_real(sheet, row->peak);
        sheet_end_row(sheet);
    }
    return all;
}

static const struct counter_summary *find(struct counter_summaries all, enum host_counter counter,
                                          const char *device)
{
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].counter == counter && strcmp(all.items[i].device, device) == 0)
            return &all.items[i];
    return &unknown;
}

/* A negative value is unknown. */
static void write_one_row(struct msprof_writing *writing, const char *name, const char *header,
                          const double *values, size_t count)
{
    struct sheet *sheet = sheet_open(writing, name, header, false);
    sheet_string(sheet, "host");
    for (size_t i = 0; i < count; i++)
        sheet_real(sheet, values[i]);
    sheet_end_row(sheet);
    sheet_close(sheet);
}

static double recommended(const struct counter_summary *summary)
{
    return summary->p98 / RECOMMENDED_LOAD;
}

static double whole_cpus(double cpus)
{
    return cpus < 0 ? -1 : MAX(ceil(cpus), 1);
}

static void write_process(struct msprof_writing *writing, struct counter_summaries process,
                          struct counter_summaries machine)
{
    const struct counter_summary *cpu = find(process, PROCESS_CPU, "");
    const struct counter_summary *memory = find(process, PROCESS_RESIDENT, "");
    const struct counter_summary *read = find(process, PROCESS_DISK_READ, "");
    const struct counter_summary *written = find(process, PROCESS_DISK_WRITTEN, "");
    double cpus = find(machine, MACHINE_CPUS, "")->peak;
    double occupied = whole_cpus(cpus > 0 ? MIN(cpu->peak, cpus) : cpu->peak);
    if (cpu != &unknown)
        write_one_row(writing, "host_cpu_usage",
                      "Device_id,Total Cpu Numbers,Occupied Cpu Numbers,Recommend Cpu Numbers",
                      (double[]){cpus, occupied, whole_cpus(recommended(cpu))}, 3);
    if (memory != &unknown)
        write_one_row(writing, "host_mem_usage",
                      "Device_id,Total Memory(KB),Peak Used Memory(KB),Recommend Memory(KB)",
                      (double[]){find(machine, MACHINE_MEMORY_TOTAL, "")->peak / KB,
                                 memory->peak / KB, recommended(memory) / KB},
                      3);
    if (read != &unknown)
        write_one_row(writing, "host_disk_usage",
                      "Device_id,Peak Disk Read(KB/s),Recommend Disk Read(KB/s),"
                      "Peak Disk Write(KB/s),Recommend Disk Write(KB/s)",
                      (double[]){read->peak / KB, recommended(read) / KB, written->peak / KB,
                                 recommended(written) / KB},
                      4);
}

/* Of the busiest direction of the busiest interface. Idle ones have no counters. */
static void write_network(struct msprof_writing *writing, struct counter_summaries machine)
{
    bool has_rates = find(machine, MACHINE_TCP_RETRANSMITS, "")->peak >= 0;
    const struct counter_summary *busiest = has_rates ? &(struct counter_summary){0} : &unknown;
    for (size_t i = 0; i < machine.count; i++) {
        const struct counter_summary *row = &machine.items[i];
        if ((row->counter == NETWORK_RECEIVED || row->counter == NETWORK_SENT) &&
            strcmp(row->device, "lo") != 0 && row->peak > busiest->peak)
            busiest = row;
    }
    write_one_row(writing, "host_network_usage",
                  "Device_id,Netcard Speed(KB/s),Peak Used Speed(KB/s),Recommend Speed(KB/s)",
                  (double[]){find(machine, NETWORK_SPEED, busiest->device)->peak / KB,
                             busiest->peak / KB, recommended(busiest) / KB},
                  3);
}

/* They keep the names that their files gave them. */
static void draw_imported_counters(struct msprof_writing *writing)
{
    const struct msprof_survey *survey = writing->survey;
    struct cursor *cursor =
        survey->source->read(survey->source, survey->process, &survey->selection);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COUNTER ||
            !survey_selects(survey, event.step, event.time_ns, event.time_ns))
            continue;
        char name[256], unit[32];
        text_copy(name, sizeof name, event.counter.name);
        text_copy(unit, sizeof unit, event.counter.unit);
        struct prof_track track = {LAYER_DEVICE_COUNTERS, survey->devices[0], .name = name};
        if (strcmp(name, DEVICE_CLOCK_NAME) == 0)
            track = (struct prof_track){LAYER_CLOCK, survey->devices[0], .name = CLOCK_NAME};
        double value = (double)event.counter.value;
        prof_timeline_counter(writing->timeline, &track, unit, event.time_ns, value);
        prof_database_add_counter(writing->database, track.name, unit, event.time_ns, value);
    }
    cursor->close(cursor);
}

void msprof_write_counters(struct msprof_writing *writing)
{
    const struct msprof_survey *survey = writing->survey;
    if (survey->source->imported_from && survey->rank)
        draw_imported_counters(writing);
    struct sheet *sheet =
        sheet_open(writing, "counters", "Device_id,Of,Name,Unit,Mean,P98,Peak", false);
    struct counter_summaries process = write_all_of(writing, sheet, survey->process);
    struct counter_summaries machine = write_all_of(writing, sheet, survey->machine);
    sheet_close(sheet);
    write_process(writing, process, machine);
    if (survey->machine && survey->machine->facts.host.sources & 1U << HOST_NETWORK)
        write_network(writing, machine);
    free(process.items);
    free(machine.items);
}
