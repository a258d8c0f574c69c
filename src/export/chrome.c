#include "export/chrome.h"

#include "base/json.h"
#include "export/timeline.h"

struct chrome {
    struct sink sink;
    struct buffer *out;
    bool has_events;
};

/* One event a line, so that grep works on a file too large for jq. */
static struct json begin_event(struct sink *sink, const char *type, struct text name, uint32_t pid,
                               uint32_t tid)
{
    struct chrome *chrome = (struct chrome *)sink;
    buffer_add_string(chrome->out, chrome->has_events ? ",\n" : "\n");
    chrome->has_events = true;
    struct json json = {chrome->out};
    json_begin_object(&json, NULL);
    json_string(&json, "ph", type);
    json_text(&json, "name", name);
    json_integer(&json, "pid", pid);
    json_integer(&json, "tid", tid);
    return json;
}

/* Every event ends with its arguments. */
static void end_event(struct json *json, const struct slice_argument *arguments, size_t count)
{
    json_begin_object(json, "args");
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].text.size)
            json_text(json, arguments[i].name, arguments[i].text);
        else
            json_integer(json, arguments[i].name, arguments[i].number);
    }
    json_end_object(json);
    json_end_object(json);
}

static void write_metadata(struct sink *sink, const char *name, uint32_t pid, uint32_t tid,
                           struct slice_argument value)
{
    struct json json = begin_event(sink, "M", text_of(name), pid, tid);
    end_event(&json, &value, 1);
}

static void write_process(struct sink *sink, uint32_t pid, uint32_t order, struct text name)
{
    write_metadata(sink, "process_name", pid, pid, (struct slice_argument){"name", .text = name});
    write_metadata(sink, "process_sort_index", pid, pid,
                   (struct slice_argument){"sort_index", .number = order});
}

static void write_track(struct sink *sink, const struct track *track)
{
    write_metadata(sink, "thread_name", track->pid, track->id,
                   (struct slice_argument){"name", .text = track->name});
    write_metadata(sink, "thread_sort_index", track->pid, track->id,
                   (struct slice_argument){"sort_index", .number = track->order});
}

/* A flow's start must come before its steps, and each must lie inside its slice. */
static void write_chain(struct sink *sink, const struct slice *slice)
{
    struct json json = begin_event(sink, slice->starts_chain ? "s" : "t", text_of("members"),
                                   slice->pid, slice->track);
    json_string(&json, "cat", slice->category);
    json_integer(&json, "id", (int64_t)slice->chain);
    json_thousandths(&json, "ts",
                     slice->starts_chain ? slice->begin_ns
                                         : MAX(slice->end_ns - 1, slice->begin_ns));
    end_event(&json, NULL, 0);
}

static void write_slice(struct sink *sink, const struct slice *slice)
{
    struct json json =
        begin_event(sink, slice->instant ? "i" : "X", slice->name, slice->pid, slice->track);
    json_string(&json, "cat", slice->category);
    json_thousandths(&json, "ts", slice->begin_ns);
    if (slice->instant)
        json_string(&json, "s", "t");
    else
        json_thousandths(&json, "dur", slice->end_ns - slice->begin_ns);
    if (slice->flow_out || slice->flow_in) {
        /* Perfetto numbers the chains afresh from 0, among these. */
        json_integer(&json, "bind_id", (int64_t)(slice->flow_out | slice->flow_in | 1ULL << 40));
        json_bool(&json, slice->flow_out ? "flow_out" : "flow_in", true);
    }
    end_event(&json, slice->arguments, slice->argument_count);
    if (slice->chain)
        write_chain(sink, slice);
}

/* Viewers know a counter by its process and name, to which they add the argument's. */
static void write_point(struct sink *sink, const struct point *point)
{
    struct json json = begin_event(sink, "C", point->name, point->pid, point->pid);
    json_thousandths(&json, "ts", point->time_ns);
    json_begin_object(&json, "args");
    if (point->in_thousandths)
        json_thousandths(&json, point->unit, point->value);
    else
        json_integer(&json, point->unit, point->value);
    json_end_object(&json);
    json_end_object(&json);
}

int chrome_write(const struct export_request *request, struct output *out, struct error *err)
{
    (void)err;
    struct chrome chrome = {{write_process, write_track, write_slice, .point = write_point},
                            &out->pending};
    buffer_add_string(chrome.out, "{\"traceEvents\":[");
    timeline_walk(request->run.source, request->run.selection, &chrome.sink, out);
    buffer_add_string(chrome.out, "\n]}\n");
    return 0;
}
