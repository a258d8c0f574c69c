#include <inttypes.h>
#include <stdio.h>

#include "base/map.h"
#include "cli/compat/systrace/converter.h"

struct threads {
    struct conversion *conversion;
    int64_t rank;
    struct map delays; /* the last of each thread, plus 1 */
    struct map ends;   /* of each thread's last sums */
};

static struct json *begin_on_thread(const struct threads *threads, struct text name,
                                    const struct event *end, int64_t begin_ns)
{
    struct chart *chart = &threads->conversion->chart;
    struct json *json = chart_begin(chart, "X", name, "osprobe");
    char track[96];
    snprintf(track, sizeof track, "%.*s: %u", (int)MIN(end->thread_name.size, 64),
             end->thread_name.size ? end->thread_name.data : "", end->thread);
    json_integer(json, "pid", threads->rank);
    bool is_rival = end->kind == EVENT_RIVAL;
    chart_set_lane(
        chart, is_rival ? "rivals" : track,
        is_rival ? chart_take_lane(chart, threads->rank, "rivals", begin_ns, end->time_ns) : 0);
    chart_set_times(chart, begin_ns, end->time_ns);
    return json;
}

static void write_on_cpu(const struct threads *threads, const struct systrace_entry *entry)
{
    struct chart *chart = &threads->conversion->cpu_chart;
    struct json *json =
        chart_begin(chart, "X", text_of(systrace_os_name(entry->os.type)), "osprobe");
    char process[64];
    snprintf(process, sizeof process, "Rank: %" PRId64 " CPU: %u", threads->rank, entry->os.key);
    json_string(json, "pid", process);
    json_integer(json, "tid", entry->os.key);
    chart_set_times(chart, entry->begin_ns, entry->end_ns);
    chart_end(chart);
}

static void write_entry(void *context, const struct systrace_entry *entry)
{
    struct threads *threads = context;
    if (systrace_os_is_of_a_cpu(entry->os.type))
        return write_on_cpu(threads, entry);
    struct event end = {.thread = entry->os.key, entry->os.thread_name, entry->end_ns};
    struct json *json =
        begin_on_thread(threads, text_of(systrace_os_name(entry->os.type)), &end, entry->begin_ns);
    if (entry->os.type == OS_OFF_CPU) {
        uint64_t *last = map_at(&threads->delays, entry->os.key);
        json_integer(json, "cpu_rundelay",
                     *last ? entry->os.run_delay_ns - (int64_t)(*last - 1) : 0);
        *last = (uint64_t)entry->os.run_delay_ns + 1;
        json_text(json, "sus_comm", entry->os.next_name);
        json_integer(json, "sus_pid", entry->os.next_thread);
    }
    chart_end(&threads->conversion->chart);
}

static int from_files(struct conversion *conversion, struct error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < conversion->files.count; i++) {
        const struct systrace_file *file = &conversion->files.items[i];
        struct threads threads = {conversion, file->rank};
        result = systrace_entries_read(file->path, file->kind, write_entry, &threads, NULL,
                                       conversion->notes, err);
        map_free(&threads.delays);
    }
    return result;
}

/* A run has no single switches of tasks. These are its sums and its rivals, under their own names.
 */
static void write_event(struct threads *threads, const struct event *event)
{
    struct json *json;
    if (event->kind == EVENT_THREAD_TIME) {
        const struct thread_time *time = &event->thread_time;
        uint64_t *last_ns = map_at(&threads->ends, event->thread);
        int64_t begin_ns = MAX(event->time_ns - MAX(time->elapsed_ns, 0), (int64_t)*last_ns);
        *last_ns = (uint64_t)event->time_ns;
        json = begin_on_thread(threads, text_of("thread_time"), event, begin_ns);
        json_integer(json, "on_cpu", time->on_cpu_ns);
        json_integer(json, "cpu_rundelay", time->waiting_ns);
        json_integer(json, "minor_faults", time->minor_faults);
        json_integer(json, "major_faults", time->major_faults);
    } else if (event->kind == EVENT_RIVAL) {
        json = begin_on_thread(threads, text_of("rival"), event, event->rival.begin_ns);
        json_integer(json, "on_cpu", event->rival.cpu_ns);
        json_text(json, "sus_comm", event->rival.name);
        json_integer(json, "sus_pid", event->rival.pid);
    } else {
        return;
    }
    chart_end(&threads->conversion->chart);
}

static void write_rank(struct conversion *conversion, const struct process *process,
                       struct cursor *cursor)
{
    struct threads threads = {conversion, process->rank};
    for (struct event event; cursor->next(cursor, &event);)
        if (selection_has_step(conversion->selection, event.step))
            write_event(&threads, &event);
    map_free(&threads.ends);
}

const struct converter osprobe_converter = {
    "convert_osprobe_to_timeline",
    "Write what the kernel did to every rank's threads as a timeline, and to CPUs in OUT_cpu",
    "\"displayTimeUnit\":\"ns\",\"metadata\":{\"format\":\"eBPF OSProbe\"}",
    "The run has no times of threads.",
    SYSTRACE_OS,
    true,
    from_files,
    write_rank,
};
