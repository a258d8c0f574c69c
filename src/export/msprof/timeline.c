#include "export/msprof/timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/host_readings.h"
#include "base/map.h"
#include "base/output.h"
#include "export/msprof/fitting.h"

#define HOST_NUMBER 31
#define MAX_PID (1 << 22)
#define LANE_IDS ((int64_t)MAX_PID)
#define ARROW_BITS (1 << 24)

static const struct {
    const char *name, *key;
    int order;
} layers[LAYER_COUNT] = {
    [LAYER_MARKS] = {"Python", "msproftx", 6},
    [LAYER_FRAMEWORK] = {"Python", NULL, 6},
    [LAYER_CALLS] = {"CANN", "cann", 7},
    [LAYER_CPU] = {"CPU Usage", "cpu_usage", 8},
    [LAYER_MEMORY] = {"Memory Usage", "memory_usage", 9},
    [LAYER_NETWORK] = {"Network Usage", "network_usage", 10},
    [LAYER_DISK] = {"Disk Usage", "disk_usage", 11},
    [LAYER_BLOCKING_CALLS] = {"OS Runtime API", "os_runtime_api", 12},
    [LAYER_TASKS] = {"Ascend Hardware", "ascend", 13},
    [LAYER_STEPS] = {"Ascend Hardware", "step_trace", 13},
    [LAYER_CLOCK] = {"AI Core Freq", "freq", 14},
    [LAYER_DEVICE_MEMORY] = {"NPU MEM", "npu_mem", 15},
    [LAYER_DEVICE_COUNTERS] = {"Device Counters", NULL, 16},
    [LAYER_COMMUNICATION] = {"Communication", "communication", 28},
    [LAYER_OVERLAP] = {"Overlap Analysis", "overlap_analyse", 29},
};

struct prof_timeline {
    struct msprof_writing *writing;
    struct output output;
    struct json json;
    struct buffer dropped, scratch;
    struct map named;                   /* processes and tracks */
    uint8_t arrow_ends[ARROW_BITS / 8]; /* by connection, which may collide */
    struct fitting fitting;
    struct prof_track last_track; /* where the last slice went, and its begin */
    int64_t last_begin_ns;
    int64_t os_pid;
    bool is_open, has_events, is_in_arguments;
};

const char *msprof_layer_key(enum msprof_layer layer)
{
    return layers[layer].key;
}

struct prof_timeline *prof_timeline_open(struct msprof_writing *writing)
{
    struct prof_timeline *timeline = xcalloc(1, sizeof *timeline);
    const struct process *process = writing->survey->process;
    timeline->writing = writing;
    timeline->os_pid = process ? MAX(process->id.pid, 0) % MAX_PID : 0;
    if (writing->options->database_only)
        return timeline;
    char *path = xasprintf("%s/msprof_%s.json", writing->directory, writing->stamp);
    struct error err;
    if (output_open(&timeline->output, path, &err) < 0)
        writing_fail(writing, &err);
    free(path);
    timeline->is_open = true;
    buffer_add_string(&timeline->output.pending, "[");
    return timeline;
}

static void end_event(struct prof_timeline *timeline)
{
    if (timeline->is_in_arguments)
        buffer_add_string(timeline->json.out, "}}");
    timeline->is_in_arguments = false;
    timeline->dropped.size = 0;
    if (timeline->is_open)
        output_drain(&timeline->output);
}

void prof_timeline_close(struct prof_timeline *timeline)
{
    end_event(timeline);
    if (timeline->is_open) {
        struct error err;
        buffer_add_string(&timeline->output.pending, "]\n");
        if (!writing_has_failed(timeline->writing) && output_commit(&timeline->output, &err) < 0)
            writing_fail(timeline->writing, &err);
        output_close(&timeline->output);
    }
    buffer_free(&timeline->dropped);
    buffer_free(&timeline->scratch);
    map_free(&timeline->named);
    fitting_free(&timeline->fitting);
    free(timeline);
}

static bool is_shown(const struct prof_timeline *timeline, const struct prof_track *track)
{
    return timeline->is_open && !(timeline->writing->options->hidden_layers >> track->layer & 1);
}

static int64_t pid_of(const struct prof_timeline *timeline, const struct prof_track *track)
{
    /* As torch_npu has it. */
    if (track->layer <= LAYER_FRAMEWORK)
        return timeline->os_pid;
    int64_t device = track->layer < LAYER_TASKS ? HOST_NUMBER : track->device.index % HOST_NUMBER;
    return (timeline->os_pid * 32 + layers[track->layer].order) * 32 + device;
}

static struct json *begin_event(struct prof_timeline *timeline, const struct prof_track *track,
                                struct text name, const char *phase)
{
    end_event(timeline);
    struct json *json = &timeline->json;
    *json = (struct json){&timeline->dropped};
    if (is_shown(timeline, track)) {
        json->out = &timeline->output.pending;
        buffer_add_string(json->out, timeline->has_events ? ",\n" : "");
        timeline->has_events = true;
    }
    json_begin_object(json, NULL);
    json_text(json, "name", name);
    json_integer(json, "pid", pid_of(timeline, track));
    json_integer(json, "tid", track->id);
    json_string(json, "ph", phase);
    return json;
}

static struct json *begin_arguments(struct prof_timeline *timeline)
{
    json_begin_object(&timeline->json, "args");
    timeline->is_in_arguments = true;
    return &timeline->json;
}

/* A string, since no double holds all its digits. */
static void add_time(struct json *json, int64_t ns)
{
    buffer_add_string(json->out, ",\"ts\":\"");
    json_thousandths(&(struct json){json->out}, NULL, ns);
    buffer_add_string(json->out, "\"");
}

static struct json *begin_metadata(struct prof_timeline *timeline, const struct prof_track *track,
                                   const char *name)
{
    begin_event(timeline, track, text_of(name), "M");
    return begin_arguments(timeline);
}

static bool is_new(struct prof_timeline *timeline, const struct prof_track *track, int64_t id)
{
    int64_t key[] = {pid_of(timeline, track), id};
    return is_shown(timeline, track) &&
           !(*map_at(&timeline->named, text_hash((struct text){(char *)key, sizeof key})))++;
}

static void name_layer(struct prof_timeline *timeline, const struct prof_track *track)
{
    static const char *const kinds[DEVICE_KIND_COUNT] = {"CPU", "GPU", "NPU"};
    if (!is_new(timeline, track, -1))
        return;
    struct prof_track layer = {track->layer, track->device};
    char label[24] = "CPU";
    if (track->layer >= LAYER_TASKS)
        snprintf(label, sizeof label, "%s %u", kinds[track->device.kind], track->device.index);
    json_string(begin_metadata(timeline, &layer, "process_name"), "name", layers[layer.layer].name);
    json_string(begin_metadata(timeline, &layer, "process_labels"), "labels", label);
    json_integer(begin_metadata(timeline, &layer, "process_sort_index"), "sort_index",
                 layers[layer.layer].order);
}

static void name_track(struct prof_timeline *timeline, const struct prof_track *track, int lane)
{
    name_layer(timeline, track);
    if (!is_new(timeline, track, track->id))
        return;
    int64_t own_id = track->id - lane * LANE_IDS;
    struct buffer name = {0};
    if (track->name)
        buffer_add_string(&name, track->name);
    else
        buffer_printf(&name, "%s %" PRId64, track->layer == LAYER_TASKS ? "Stream" : "Thread",
                      own_id);
    if (lane)
        buffer_printf(&name, " (%d)", lane + 1);
    json_text(begin_metadata(timeline, track, "thread_name"), "name", buffer_text(&name));
    json_integer(begin_metadata(timeline, track, "thread_sort_index"), "sort_index", own_id);
    buffer_free(&name);
}

/* msprof-analyze sums up every slice of these names, on whatever track it is. */
static struct text unreserved(struct prof_timeline *timeline, enum msprof_layer layer,
                              struct text name)
{
    static const char *const names[] = {"Computing", "Communication", "Free",
                                        "Communication(Not Overlapped)"};
    bool is_reserved = layer != LAYER_COMMUNICATION && text_starts_with(name, "hcom_receive");
    for (size_t i = 0; i < COUNT_OF(names) && layer != LAYER_OVERLAP; i++)
        is_reserved |= text_equal(name, text_of(names[i]));
    if (!is_reserved)
        return name;
    timeline->scratch.size = 0;
    buffer_printf(&timeline->scratch, "(%.*s)", (int)name.size, name.data);
    return buffer_text(&timeline->scratch);
}

/* Tasks and collectives keep the times of op_summary, by which readers match them. */
static struct place find_place(struct prof_timeline *timeline, const struct prof_track *track,
                               int64_t begin_ns, int64_t end_ns)
{
    if (!is_shown(timeline, track) ||
        (track->layer >= LAYER_TASKS && track->layer != LAYER_OVERLAP))
        return (struct place){0, begin_ns};
    int64_t key[] = {pid_of(timeline, track), track->id};
    return fitting_place(&timeline->fitting, text_hash((struct text){(char *)key, sizeof key}),
                         begin_ns, end_ns);
}

struct json *prof_timeline_slice(struct prof_timeline *timeline, const struct prof_track *track,
                                 struct text name, const char *category, int64_t begin_ns,
                                 int64_t end_ns)
{
    struct place place = find_place(timeline, track, begin_ns, end_ns);
    struct prof_track *lane = &timeline->last_track;
    *lane = *track;
    lane->id += place.lane * LANE_IDS;
    timeline->last_begin_ns = place.begin_ns;
    name_track(timeline, lane, place.lane);
    struct json *json = begin_event(timeline, lane, unreserved(timeline, lane->layer, name), "X");
    add_time(json, place.begin_ns);
    json_thousandths(json, "dur", end_ns - begin_ns);
    if (category)
        json_string(json, "cat", category);
    return begin_arguments(timeline);
}

void prof_timeline_arrow(struct prof_timeline *timeline, uint64_t link, bool is_end)
{
    const struct prof_track *track = &timeline->last_track;
    static const char category[] = "HostToDevice";
    uint32_t bit = (uint32_t)connection_id(link) % ARROW_BITS;
    if (is_end && is_shown(timeline, track))
        timeline->arrow_ends[bit / 8] |= (uint8_t)(1U << bit % 8);
    if (!(timeline->arrow_ends[bit / 8] >> bit % 8 & 1) ||
        timeline->writing->options->hidden_layers >> LAYER_CALLS & 1)
        return;
    char name[48];
    snprintf(name, sizeof name, "%s%" PRId64, category, connection_id(link) * (INT64_C(1) << 32));
    struct json *json = begin_event(timeline, track, text_of(name), is_end ? "f" : "s");
    json_string(json, "cat", category);
    json_string(json, "id", name + strlen(category));
    add_time(json, timeline->last_begin_ns);
    if (is_end)
        json_string(json, "bp", "e");
    json_end_object(json);
}

void prof_timeline_counter(struct prof_timeline *timeline, const struct prof_track *track,
                           const char *unit, int64_t time_ns, double value)
{
    name_layer(timeline, track);
    add_time(begin_event(timeline, track, text_of(track->name), "C"), time_ns);
    json_thousandths(begin_arguments(timeline), *unit ? unit : "value",
                     value < 0 ? -in_thousandths(-value) : in_thousandths(value));
}
