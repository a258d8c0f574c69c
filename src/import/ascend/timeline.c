#include "import/ascend/timeline.h"

#include <inttypes.h>
#include <stdlib.h>

#include "import/trace_events.h"
#include "model/device_counter.h"

#define MAX_TRACKS 4096
#define MAX_GROUP_THREADS 16384
#define LONGEST_GROUP_NAME 256
#define NO_MODEL UINT32_MAX

/*
 * What the file calls a process. Its name may come after its events, so those are told apart by
 * their arguments.
 */
struct track {
    char name[48];
    int64_t device; /* -1 until the metadata say */
    bool is_on_host;
    int64_t left_out;
};

struct timeline {
    struct capture *capture;
    struct track *tracks;
    size_t track_capacity;
    struct map track_of_pid, group_of_thread;
    struct table group_names;
    struct buffer counter_name;
    int64_t counters_device;
    bool has_calls, has_ranges;
};

static bool is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

static int64_t number_arg(const struct trace_event *event, const char *key, int64_t otherwise)
{
    return json_integer_or(trace_arg(event, key), otherwise);
}

static bool has_arg(const struct trace_event *event, const char *key)
{
    return trace_arg(event, key).kind != JSON_ABSENT;
}

static uint32_t thread_of(const struct trace_event *event)
{
    return (uint32_t)json_integer_or(event->tid, 0);
}

static int64_t end_of(const struct trace_event *event)
{
    return event->time_ns + event->duration_ns;
}

static struct track *track_of(struct timeline *timeline, const struct trace_event *event)
{
    struct map *tracks = &timeline->track_of_pid;
    uint64_t pid = text_hash(event->pid.text), count = tracks->count;
    const uint64_t *index = map_find(tracks, pid);
    if (index || count == MAX_TRACKS)
        return &timeline->tracks[index ? *index : count - 1];
    ARRAY_RESERVE(timeline->tracks, timeline->track_capacity, count + 1);
    *map_at(tracks, pid) = count;
    timeline->tracks[count].device = -1;
    return &timeline->tracks[count];
}

/* A pid ends in the track's place and its device: five bits each, or before 2024 two digits. */
static uint32_t device_of(struct timeline *timeline, const struct trace_event *event)
{
    int64_t device = track_of(timeline, event)->device;
    return (uint32_t)(device >= 0 ? device : json_integer_or(event->pid, 0) & 31);
}

static uint64_t thread_key(const struct trace_event *event)
{
    return text_hash(event->pid.text) + thread_of(event);
}

/* "Group NAME Communication" */
static void take_thread_name(struct timeline *timeline, const struct trace_event *event)
{
    struct text name = trace_arg(event, "name").text;
    size_t prefix = strlen("Group "), suffix = strlen(" Communication");
    if (text_starts_with(name, "Group ") && name.size > prefix + suffix &&
        name.size < LONGEST_GROUP_NAME && timeline->group_of_thread.count < MAX_GROUP_THREADS &&
        timeline->group_names.count < MAX_GROUP_THREADS)
        *map_at(&timeline->group_of_thread, thread_key(event)) = table_add(
            &timeline->group_names, (struct text){name.data + prefix, name.size - prefix - suffix});
}

static void take_metadata(struct timeline *timeline, const struct trace_event *event)
{
    struct track *track = track_of(timeline, event);
    struct process *process = feed_process(timeline->capture->feed);
    struct text label = trace_arg(event, "labels").text, name = trace_arg(event, "name").text;
    int64_t place = number_arg(event, "sort_index", -1), pid = json_integer_or(event->pid, 0);
    if (is(event->name, "thread_name")) {
        take_thread_name(timeline, event);
    } else if (is(event->name, "process_name")) {
        text_copy(track->name, sizeof track->name, name);
        if (is(name, "Python"))
            timeline->capture->main_thread = (uint32_t)(process->id.pid = pid);
        else if (is(name, "CANN") && (pid & 31) == 31 && process->id.pid <= 0)
            process->id.pid = pid >> 10;
    } else if (text_starts_with(label, "NPU ") || text_starts_with(label, "GPU ") ||
               text_starts_with(label, "CPU ")) {
        timeline->capture->device_kind = *label.data == 'N'   ? DEVICE_NPU
                                         : *label.data == 'G' ? DEVICE_CUDA
                                                              : DEVICE_CPU;
        if (*label.data == 'C')
            STRING_COPY(process->device, "cpu");
        track->device =
            json_integer_or((struct json_value){JSON_STRING, {label.data + 4, label.size - 4}}, -1);
    } else if (is(label, "CPU")) {
        track->is_on_host = true;
    } else if (is(event->name, "process_sort_index") && track->device < 0 &&
               (pid >> 5 & 31) != place && pid / 100 % 100 == place) {
        track->device = pid % 100;
    }
}

static void add_to_framework(struct timeline *timeline, const struct trace_event *event,
                             enum framework_kind kind)
{
    framework_add(&timeline->capture->framework,
                  &(struct framework_event){
                      kind, thread_of(event), event->time_ns, end_of(event),
                      kind >= ARROW_TAIL ? json_integer_or(event->id, 0)
                                         : number_arg(event, "Sequence number", -1),
                      number_arg(event, "Fwd thread id", 0), event->name,
                      trace_arg(event, "Input Dims").text, trace_arg(event, "Input type").text});
}

static bool is_in_graph(const struct trace_event *event, const char *key)
{
    int64_t model = number_arg(event, key, NO_MODEL);
    return model >= 0 && model != NO_MODEL;
}

static void take_task(struct timeline *timeline, const struct trace_event *event)
{
    struct text core = trace_arg(event, "Task Type").text;
    capture_task(timeline->capture,
                 &(struct ascend_task){event->name, is(core, "N/A") ? text_of("unknown") : core,
                                       .device = device_of(timeline, event), thread_of(event),
                                       number_arg(event, "connection_id", NO_CONNECTION),
                                       event->time_ns, end_of(event),
                                       number_arg(event, "size(B)", -1),
                                       is_in_graph(event, "Model Id")});
}

static void take_collective(struct timeline *timeline, const struct trace_event *event)
{
    const uint64_t *group = map_find(&timeline->group_of_thread, thread_key(event));
    /* Our own exports know the bytes, and not their type. */
    int64_t bytes = number_arg(event, "size(B)", -1);
    capture_collective(
        timeline->capture,
        &(struct ascend_collective){
            event->name, group ? table_text(&timeline->group_names, (uint32_t)*group) : text_of(""),
            bytes < 0 ? trace_arg(event, "data_type").text : text_of("INT8"),
            device_of(timeline, event), number_arg(event, "connection_id", NO_CONNECTION),
            number_arg(event, "count", bytes), number_arg(event, "rank_size", bytes < 0 ? -1 : 1),
            event->time_ns, end_of(event), is_in_graph(event, "model id")});
}

/* "AscendCL@aclrtMalloc" */
static void take_call(struct timeline *timeline, const struct trace_event *event)
{
    struct text name = event->name;
    const char *at = name.size ? memchr(name.data, '@', name.size) : NULL;
    if (at)
        name = (struct text){at + 1, (size_t)(name.data + name.size - at - 1)};
    timeline->has_calls = true;
    capture_call(timeline->capture, thread_of(event), name,
                 number_arg(event, "connection_id", NO_CONNECTION), event->time_ns, end_of(event));
}

static void feed_on_host(struct timeline *timeline, const struct trace_event *event,
                         enum span_kind kind)
{
    struct span span = {.kind = kind, .name = event->name, .begin_ns = event->time_ns};
    span.activity = kind == SPAN_GC ? ACTIVITY_GC : ACTIVITY_NONE;
    feed_span(timeline->capture->feed, thread_of(event), &span, end_of(event));
}

/* Sums that we work out ourselves, and the parts of what is read as a whole. */
static bool is_derived(const struct trace_event *event)
{
    return is(event->name, "Computing") || is(event->name, "Free") ||
           text_starts_with(event->name, "Communication") || is(event->category, "enqueue") ||
           has_arg(event, "transport type") || has_arg(event, "Iteration ID");
}

static void take_interval(struct timeline *timeline, const struct trace_event *event)
{
    struct capture *capture = timeline->capture;
    if (is(event->category, "cpu_op")) {
        add_to_framework(timeline, event, FRAMEWORK_OPERATOR);
    } else if (is(event->category, "python_function")) {
        add_to_framework(timeline, event, FRAMEWORK_FUNCTION);
    } else if (is(event->category, "dequeue") || is(event->category, "GC")) {
        feed_on_host(timeline, event, is(event->category, "GC") ? SPAN_GC : SPAN_RANGE);
    } else if (has_arg(event, "Thread Id")) {
        take_call(timeline, event);
    } else if (has_arg(event, "Task Id")) {
        take_task(timeline, event);
    } else if (has_arg(event, "event_type")) {
        timeline->has_ranges = true;
        capture_range(capture, thread_of(event), event->name, event->time_ns, end_of(event));
    } else if (has_arg(event, "Iteration Time(us)") || has_arg(event, "Iteration Time(ns)")) {
        steps_add(&capture->steps, STEPS_OF_ITERATIONS,
                  (struct found_step){thread_of(event), number_arg(event, "Iteration ID", 0),
                                      event->time_ns, end_of(event)});
    } else if (is_derived(event)) {
        return;
    } else if (has_arg(event, "alg_type") || text_starts_with(event->name, "hcom_")) {
        take_collective(timeline, event);
    } else if (track_of(timeline, event)->is_on_host) {
        feed_on_host(timeline, event, SPAN_RANGE);
    } else {
        track_of(timeline, event)->left_out++;
    }
}

/* Counters are whole numbers, so they get units that lose nothing. */
static const struct {
    const char *written, *unit;
    int64_t scale;
} units[] = {
    {"KB", "bytes", 1024},          {"(KB)", "bytes", 1024}, {"(MB)", "bytes", 1 << 20},
    {"(MB/s)", "bytes/s", 1 << 20}, {"(%)", "ppm", 10000},   {"MHz", "MHz", 1},
    {"(KB/s)", "bytes/s", 1024},    {"", "value", 1},
};

static void take_reading(struct timeline *timeline, const struct trace_event *event,
                         const struct json_member *reading)
{
    int64_t thousandths, part = number_arg(event, "acc_id", -1),
                         device = device_of(timeline, event);
    if (is(reading->key, "acc_id") || !json_to_thousandths(reading->value, &thousandths))
        return;
    size_t unit = 0;
    while (*units[unit].written && !memmem(reading->key.data, reading->key.size,
                                           units[unit].written, strlen(units[unit].written)))
        unit++;
    bool is_on_device = device != 31 && !track_of(timeline, event)->is_on_host;
    if (timeline->counters_device < 0 && is_on_device)
        timeline->counters_device = device;
    struct buffer *name = &timeline->counter_name;
    struct text own = is(event->name, "AI Core Freq") ? text_of(DEVICE_CLOCK_NAME) : event->name;
    name->size = 0;
    if (is_on_device && device != timeline->counters_device)
        buffer_printf(name, "npu:%" PRId64 " ", device);
    buffer_add(name, own.data, own.size);
    if (event->arg_count > 1)
        buffer_add_string(name, " ");
    if (part >= 0)
        buffer_add_decimal(name, part);
    else if (event->arg_count > 1)
        buffer_add(name, reading->key.data, reading->key.size);
    capture_counter(timeline->capture, buffer_text(name), text_of(units[unit].unit), event->time_ns,
                    saturating_multiply(thousandths, units[unit].scale) / 1000);
}

/* Level 0 leaves out the calls, but their arrows still say when each task was launched. */
static void take_launch(struct timeline *timeline, const struct trace_event *event)
{
    int64_t id = json_integer_or(event->id, NO_CONNECTION);
    capture_call(timeline->capture, thread_of(event), text_of("launch (not timed)"),
                 id > UINT32_MAX ? id >> 32 : id, event->time_ns, event->time_ns);
}

static int take_event(void *context, const struct trace_event *event, struct error *err)
{
    (void)err;
    struct timeline *timeline = context;
    if (event->phase == 'M')
        take_metadata(timeline, event);
    else if (!event->has_time)
        return 0;
    else if (event->phase == 'X')
        take_interval(timeline, event);
    else if (event->phase == 'i' || event->phase == 'I')
        capture_range(timeline->capture, thread_of(event), event->name, event->time_ns,
                      event->time_ns);
    else if (is(event->category, "fwdbwd"))
        add_to_framework(timeline, event, event->phase == 's' ? ARROW_TAIL : ARROW_HEAD);
    else if (event->phase == 's' && !timeline->has_calls && is(event->category, "HostToDevice"))
        take_launch(timeline, event);
    for (size_t i = 0; event->phase == 'C' && i < MIN(event->arg_count, 16); i++)
        take_reading(timeline, event, &event->args[i]);
    return 0;
}

int timeline_read(struct capture *capture, const struct part_files *slices, bool *has_ranges,
                  struct error *err)
{
    struct timeline timeline = {capture, .counters_device = -1};
    struct trace_visitor visitor = {take_event, NULL, &timeline};
    int result = 0;
    for (size_t i = 0; i < slices->count && result == 0; i++) {
        if (slices->items[i].slice > (i ? slices->items[i - 1].slice + 1 : 0))
            notes_add(capture->notes, "The slice before %s is missing.", slices->items[i].path);
        result = trace_events_read(slices->items[i].path, &visitor, capture->notes, err);
    }
    for (size_t i = 0; i < timeline.track_of_pid.count; i++)
        if (timeline.tracks[i].left_out)
            notes_add(capture->notes, "The events of the timeline's track '%s' are not imported.",
                      timeline.tracks[i].name);
    *has_ranges = timeline.has_ranges;
    free(timeline.tracks);
    map_free(&timeline.track_of_pid);
    map_free(&timeline.group_of_thread);
    table_free(&timeline.group_names);
    buffer_free(&timeline.counter_name);
    return result;
}

enum maker timeline_recognise(const char *path, struct text head)
{
    static const char *const of_ascend[] = {"\"Ascend Hardware\"",  "\"Physic Stream Id\"",
                                            "\"AscendCL@",          "\"Overlap Analysis\"",
                                            "\"AI Core Freq\"",     "\"async_npu\"",
                                            "\"async_task_queue\"", NULL};
    static const char *const of_torch[] = {"\"cpu_op\"", "\"enqueue\"", "\"python_function\"",
                                           NULL};
    enum trace_form form = trace_head_form(head);
    if (form == TRACE_NONE || !trace_head_has(head, "\"ph\""))
        return MAKER_NONE;
    bool is_ascends = trace_head_has_any(head, of_ascend);
    /* The PyTorch profiler writes these too, but always inside an object. */
    if ((form == TRACE_ARRAY || is_ascends) && trace_head_has_any(head, of_torch))
        return MAKER_TORCH_NPU;
    enum maker named;
    if (form == TRACE_ARRAY && layout_part_by_name(path, &named) == PART_TIMELINE)
        return named;
    return is_ascends ? MAKER_MSPROF : MAKER_NONE;
}
