#include "export/chrome.h"

#include <stdlib.h>

#include "base/decimal.h"
#include "base/escape.h"
#include "base/json.h"
#include "export/timeline.h"

#define HEADS_KEPT 1024
#define KEYS_KEPT 64
/* Texts are copied in blocks of this size, past their ends. */
#define COPY_SIZE 32
/* For the numbers and punctuation between two texts. */
#define LINE_ROOM 256
/* A longer head is made anew each time. */
#define LONGEST_KEPT_HEAD 4096

/* An event up to its time, which is mostly the same as an earlier one. */
struct head {
    const char *category; /* NULL for a counter */
    uint32_t track;
    bool instant;
    struct buffer name, text;
    struct buffer key; /* of a counter's value */
};

struct chrome {
    struct sink sink;
    struct buffer *out;
    bool has_events;
    struct decimal_clock clock;
    struct head slices[HEADS_KEPT], points[HEADS_KEPT];
    struct key {
        const char *name;
        struct buffer text;
    } keys[KEYS_KEPT];
};

#define PUT(at, literal) ((uint8_t *)mempcpy(at, literal, sizeof(literal) - 1))

static struct json begin_object(struct buffer *out, const char *type, struct text name,
                                uint32_t pid, uint32_t tid)
{
    struct json json = {out};
    json_begin_object(&json, NULL);
    json_string(&json, "ph", type);
    json_text(&json, "name", name);
    json_integer(&json, "pid", pid);
    json_integer(&json, "tid", tid);
    return json;
}

/* One event a line, so that grep works on a file too large for jq. */
static ALWAYS_INLINE uint8_t *begin_line(struct chrome *chrome, size_t size)
{
    uint8_t *at = buffer_room(chrome->out, size + LINE_ROOM);
    at = chrome->has_events ? PUT(at, ",\n") : PUT(at, "\n");
    chrome->has_events = true;
    return at;
}

static ALWAYS_INLINE struct buffer *written_up_to(struct chrome *chrome, const uint8_t *at)
{
    chrome->out->size = (size_t)(at - chrome->out->data);
    return chrome->out;
}

static struct json begin_event(struct sink *sink, const char *type, struct text name, uint32_t pid,
                               uint32_t tid)
{
    struct chrome *chrome = (struct chrome *)sink;
    return begin_object(written_up_to(chrome, begin_line(chrome, 0)), type, name, pid, tid);
}

/* Ends a text for put_kept() with a key, and with room for the last block. */
static void end_with_key(struct buffer *text, const char *before, const char *key)
{
    buffer_add_string(text, before);
    escape_json(text, text_of(key));
    buffer_add_string(text, ":");
    buffer_room(text, COPY_SIZE);
}

static ALWAYS_INLINE uint8_t *put_kept(uint8_t *at, const struct buffer *text)
{
    const uint8_t *from = text->data;
    size_t size = text->size, copied = 0;
    do
        memcpy(at + copied, from + copied, COPY_SIZE);
    while ((copied += COPY_SIZE) < size);
    return at + size;
}

static void write_metadata(struct sink *sink, const char *name, uint32_t pid, uint32_t tid,
                           struct slice_argument value)
{
    struct json json = begin_event(sink, "M", text_of(name), pid, tid);
    json_begin_object(&json, "args");
    if (value.text.size)
        json_text(&json, value.name, value.text);
    else
        json_integer(&json, value.name, value.number);
    json_end_object(&json);
    json_end_object(&json);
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
    buffer_add_string(json.out, ",\"args\":{}}");
}

static void free_head(struct head *head)
{
    buffer_free(&head->name);
    buffer_free(&head->text);
    buffer_free(&head->key);
    head->track = 0;
}

static void make_slice_head(struct head *head, const struct slice *slice)
{
    head->category = slice->category;
    head->track = slice->track;
    head->instant = slice->instant;
    head->name.size = head->text.size = 0;
    buffer_add(&head->name, slice->name.data, slice->name.size);
    struct json json = begin_object(&head->text, slice->instant ? "i" : "X", slice->name,
                                    slice->pid, slice->track);
    json_string(&json, "cat", slice->category);
    end_with_key(&head->text, ",", "ts");
}

/* Names that differ do so mostly in their middle or at their end. */
static ALWAYS_INLINE size_t glance_at(struct text name)
{
    uint64_t middle = 0, last = name.size ? (uint8_t)name.data[name.size - 1] : 0;
    if (name.size >= sizeof last)
        memcpy(&last, name.data + name.size - sizeof last, sizeof last);
    if (name.size >= 2 * sizeof last)
        memcpy(&middle, name.data + name.size - 2 * sizeof last, sizeof middle);
    return hash_mix(last + name.size, middle * 3);
}

static ALWAYS_INLINE uint8_t *begin_slice(struct chrome *chrome, const struct slice *slice)
{
    struct head *head = &chrome->slices[(glance_at(slice->name) + slice->track) % HEADS_KEPT];
    if (UNLIKELY(head->track != slice->track || head->category != slice->category ||
                 head->instant != slice->instant ||
                 !text_equal(buffer_text(&head->name), slice->name)))
        make_slice_head(head, slice);
    uint8_t *at = put_kept(begin_line(chrome, head->text.size), &head->text);
    if (UNLIKELY(head->text.size > LONGEST_KEPT_HEAD))
        free_head(head);
    return at;
}

/* Leaves LINE_ROOM for more, less the number that it may have put. */
static ALWAYS_INLINE uint8_t *put_argument(struct chrome *chrome, uint8_t *at,
                                           const struct slice_argument *argument)
{
    struct key *key = &chrome->keys[(uintptr_t)argument->name % KEYS_KEPT];
    if (UNLIKELY(key->name != argument->name)) {
        key->name = argument->name;
        key->text.size = 0;
        end_with_key(&key->text, "", argument->name);
    }
    at = put_kept(buffer_room(written_up_to(chrome, at), key->text.size + LINE_ROOM), &key->text);
    if (!argument->text.size)
        return decimal_put(at, argument->number);
    escape_json(written_up_to(chrome, at), argument->text);
    return buffer_room(chrome->out, LINE_ROOM);
}

static void write_slice(struct sink *sink, const struct slice *slice)
{
    struct chrome *chrome = (struct chrome *)sink;
    uint8_t *at = decimal_put_time(&chrome->clock, begin_slice(chrome, slice), slice->begin_ns);
    if (slice->instant)
        at = PUT(at, ",\"s\":\"t\"");
    else
        at = decimal_put_thousandths(PUT(at, ",\"dur\":"), slice->end_ns - slice->begin_ns);
    if (slice->flow_out || slice->flow_in) {
        /* Perfetto numbers the chains afresh from 0, among these. */
        at = decimal_put(PUT(at, ",\"bind_id\":"),
                         (int64_t)(slice->flow_out | slice->flow_in | 1ULL << 40));
        at = slice->flow_out ? PUT(at, ",\"flow_out\":true") : PUT(at, ",\"flow_in\":true");
    }
    at = PUT(at, ",\"args\":{");
    for (size_t i = 0; i < slice->argument_count; i++)
        at = put_argument(chrome, i ? PUT(at, ",") : at, &slice->arguments[i]);
    written_up_to(chrome, PUT(at, "}}"));
    if (slice->chain)
        write_chain(sink, slice);
}

/* Viewers know a counter by its process and name, to which they add the argument's. */
static void write_point(struct sink *sink, const struct point *point)
{
    struct chrome *chrome = (struct chrome *)sink;
    struct head *head = &chrome->points[point->track % HEADS_KEPT];
    if (UNLIKELY(head->track != point->track)) {
        head->track = point->track;
        head->text.size = head->key.size = 0;
        begin_object(&head->text, "C", point->name, point->pid, point->pid);
        end_with_key(&head->text, ",", "ts");
        end_with_key(&head->key, ",\"args\":{", point->unit);
    }
    uint8_t *at = put_kept(begin_line(chrome, head->text.size + head->key.size), &head->text);
    at = put_kept(decimal_put_time(&chrome->clock, at, point->time_ns), &head->key);
    at = point->in_thousandths ? decimal_put_thousandths(at, point->value)
                               : decimal_put(at, point->value);
    written_up_to(chrome, PUT(at, "}}"));
}

int chrome_write(const struct export_request *request, struct output *out, struct error *err)
{
    (void)err;
    struct chrome *chrome = xcalloc(1, sizeof *chrome);
    chrome->sink = (struct sink){write_process, write_track, write_slice, .point = write_point};
    chrome->out = &out->pending;
    buffer_add_string(chrome->out, "{\"traceEvents\":[");
    timeline_walk(request->run.source, request->run.selection, &chrome->sink, out);
    buffer_add_string(chrome->out, "\n]}\n");
    for (size_t i = 0; i < HEADS_KEPT; i++) {
        free_head(&chrome->slices[i]);
        free_head(&chrome->points[i]);
    }
    for (size_t i = 0; i < KEYS_KEPT; i++)
        buffer_free(&chrome->keys[i].text);
    free(chrome);
    return 0;
}
