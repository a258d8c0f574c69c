#include "import/trace_events.h"

#include <inttypes.h>
#include <stdlib.h>

#include "import/json_scan.h"
#include "import/text_window.h"

#define LARGEST_ITEM (16 << 20)
#define MAX_ARGS 4096
#define LARGEST_TIME (INT64_MAX / 4)
#define EVENTS_KEY "traceEvents"

#define KEY_IS(key, literal) \
    ((key).size == sizeof(literal) - 1 && memcmp((key).data, literal, sizeof(literal) - 1) == 0)

enum place { BEFORE_ALL, IN_FIELDS, IN_EVENTS, AFTER_ALL };

/* An item is an event, a field or a bracket. One that outruns the window is read again. */
struct reader {
    const char *path;
    const struct trace_visitor *visitor;
    struct text_window window;
    struct json_scan scan;
    enum place place;
    bool is_first, is_bare, has_event_list;
    int64_t event_count;

    const char *item;
    struct trace_event event;
    struct json_value time, duration;
    struct json_member *args;
    size_t arg_capacity;
    struct buffer unescaped;
    struct error cause; /* of a failure that is not one of syntax */
};

static const char *scan_args(struct reader *reader, const char *at)
{
    struct json_scan *scan = &reader->scan;
    size_t count = 0;
    at++;
    while (at && (at = json_scan_to_item(scan, at, '}', !count)) && *at != '}') {
        ARRAY_RESERVE(reader->args, reader->arg_capacity, count + 1);
        if ((at = json_scan_key(scan, at, &reader->args[count].key)))
            at = json_scan_member_value(scan, at, &reader->args[count].value);
        count += count < MAX_ARGS;
    }
    reader->event.args = reader->args;
    reader->event.arg_count = count;
    return at ? at + 1 : NULL;
}

/* Kineto long left quotes in names unescaped. It writes "pid" next. */
static const char *mend_name(struct reader *reader, const char *at)
{
    const char *next = json_skip_space(&reader->scan, at), *end = reader->scan.end;
    if (next == end || *next == ',' || *next == '}')
        return at;
    const char *pid = memmem(at, (size_t)(end - at), "\"pid\"", strlen("\"pid\""));
    const char *line_end = memchr(at, '\n', (size_t)((pid ?: end) - at));
    if (!pid)
        return reader->window.has_ended || (line_end && end - line_end > 64) ? at : end;
    const char *quote = memrchr(at, '"', (size_t)((line_end ?: pid) - at));
    if (!quote || quote[1] != ',' || json_skip_space(&reader->scan, quote + 2) != pid)
        return at;
    reader->event.name.size = (size_t)(quote - reader->event.name.data);
    return quote + 1;
}

static const char *scan_member(struct reader *reader, const char *at)
{
    struct trace_event *event = &reader->event;
    struct text key;
    struct json_value value;
    if (!(at = json_scan_key(&reader->scan, at, &key)))
        return NULL;
    if (json_peek(&reader->scan, at) == '{' && KEY_IS(key, "args"))
        return scan_args(reader, at);
    if (!(at = json_scan_member_value(&reader->scan, at, &value)))
        return NULL;
    if (KEY_IS(key, "ts"))
        reader->time = value;
    else if (KEY_IS(key, "dur"))
        reader->duration = value;
    else if (KEY_IS(key, "pid"))
        event->pid = value;
    else if (KEY_IS(key, "tid"))
        event->tid = value;
    else if (KEY_IS(key, "id"))
        event->id = value;
    else if (value.kind != JSON_STRING)
        return at;
    else if (KEY_IS(key, "ph"))
        event->phase = value.text.size ? *value.text.data : '\0';
    else if (KEY_IS(key, "cat"))
        event->category = value.text;
    else if (KEY_IS(key, "name")) {
        event->name = value.text;
        return mend_name(reader, at);
    }
    return at;
}

static const char *scan_event(struct reader *reader, const char *at)
{
    struct json_scan *scan = &reader->scan;
    if (*at++ != '{')
        return json_scan_fail(scan, at - 1, "expected an event in braces");
    static const struct trace_event blank = {.name = {""}, .category = {""}};
    reader->event = blank;
    reader->time = reader->duration = (struct json_value){JSON_ABSENT};
    for (bool is_first = true; at && (at = json_scan_to_item(scan, at, '}', is_first));
         is_first = false) {
        if (*at == '}')
            return at + 1;
        at = scan_member(reader, at);
    }
    return NULL;
}

/* Room has been made for the whole item, so earlier results stay where they are. */
static void unescape(struct reader *reader, struct text *text)
{
    char *to = (char *)reader->unescaped.data + reader->unescaped.size;
    *text = (struct text){to, json_unescape(*text, to)};
    reader->unescaped.size += text->size;
}

static void unescape_value(struct reader *reader, struct json_value *value)
{
    if (value->kind == JSON_STRING)
        unescape(reader, &value->text);
}

static void prepare_to_unescape(struct reader *reader, const char *end)
{
    reader->unescaped.size = 0;
    buffer_room(&reader->unescaped, (size_t)(end - reader->item));
}

static void unescape_event(struct reader *reader, const char *end)
{
    struct trace_event *event = &reader->event;
    prepare_to_unescape(reader, end);
    unescape(reader, &event->name);
    unescape(reader, &event->category);
    struct json_value *values[] = {&event->pid, &event->tid, &event->id, &reader->time,
                                   &reader->duration};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        unescape_value(reader, values[i]);
    for (size_t i = 0; i < event->arg_count; i++) {
        unescape(reader, &reader->args[i].key);
        unescape_value(reader, &reader->args[i].value);
    }
}

/* A time since the epoch has 16 digits of microseconds, which cannot be written so briefly. */
static bool was_rounded(struct text written, int64_t ns)
{
    return ns >= 1000000 * NS_PER_SECOND && written.size <= strlen("1.234567e+15");
}

static int take_time(struct reader *reader, const char *key, struct json_value value,
                     bool *is_known, int64_t *ns)
{
    *is_known = value.kind != JSON_ABSENT && !KEY_IS(value.text, "null") && value.text.size;
    if (!*is_known)
        return 0;
    const char *fault = NULL;
    if (!json_to_thousandths(value, ns) || *ns > LARGEST_TIME || *ns < -LARGEST_TIME)
        fault = "which is not a time in microseconds";
    else if (was_rounded(value.text, *ns))
        fault = "which has been rounded: use the file as the profiler wrote it";
    return fault ? error_set(&reader->cause, "\"%s\" is %.*s, %s", key,
                             (int)MIN(value.text.size, 40), value.text.data, fault)
                 : 0;
}

static const char *read_event(struct reader *reader, const char *at)
{
    struct trace_event *event = &reader->event;
    if (!(at = scan_event(reader, at)))
        return NULL;
    if (reader->scan.saw_escape)
        unescape_event(reader, at);
    if (take_time(reader, "ts", reader->time, &event->has_time, &event->time_ns) < 0)
        return NULL;
    /* Profilers write absurd lengths for what had not ended. */
    event->has_duration = json_to_thousandths(reader->duration, &event->duration_ns) &&
                          llabs(event->duration_ns) <= LARGEST_TIME;
    if (!event->has_duration)
        event->duration_ns = 0;
    if (!event->has_duration && reader->duration.kind > JSON_NUMBER &&
        take_time(reader, "dur", reader->duration, &event->has_duration, &event->duration_ns) < 0)
        return NULL;
    reader->event_count++;
    return reader->visitor->event(reader->visitor->context, event, &reader->cause) < 0 ? NULL : at;
}

static const char *enter(struct reader *reader, enum place place, const char *bracket)
{
    reader->place = place;
    reader->is_first = true;
    reader->has_event_list |= place == IN_EVENTS;
    return bracket + 1;
}

static const char *read_field(struct reader *reader, const char *at)
{
    const struct trace_visitor *visitor = reader->visitor;
    struct json_scan *scan = &reader->scan;
    struct json_member field;
    if (!(at = json_scan_key(scan, at, &field.key)))
        return NULL;
    if (KEY_IS(field.key, EVENTS_KEY) && json_peek(scan, at) == '[')
        return enter(reader, IN_EVENTS, at);
    if (!(at = json_scan_member_value(scan, at, &field.value)))
        return NULL;
    if (!json_peek(scan, at) && field.value.kind == JSON_NUMBER)
        return json_scan_fail(scan, at, "expected more");
    prepare_to_unescape(reader, at);
    unescape_value(reader, &field.value);
    reader->is_first = false;
    return visitor->field && visitor->field(visitor->context, &field, &reader->cause) < 0 ? NULL
                                                                                          : at;
}

static const char *read_item(struct reader *reader, const char *at)
{
    struct json_scan *scan = &reader->scan;
    if (reader->place == BEFORE_ALL || reader->place == AFTER_ALL) {
        char bracket = json_peek(scan, at);
        if (reader->place == AFTER_ALL)
            return json_scan_fail(scan, at, "more follows the end of the trace");
        if (bracket != '[' && bracket != '{')
            return json_scan_fail(scan, at, "expected [ or {");
        reader->is_bare = bracket == '[';
        return enter(reader, reader->is_bare ? IN_EVENTS : IN_FIELDS, at);
    }
    char close = reader->place == IN_EVENTS ? ']' : '}';
    if (!(reader->item = at = json_scan_to_item(scan, at, close, reader->is_first)))
        return NULL;
    if (*at == close) {
        reader->place = close == '}' || reader->is_bare ? AFTER_ALL : IN_FIELDS;
        at++;
    } else if (reader->place == IN_FIELDS) {
        return read_field(reader, at);
    } else if (!(at = read_event(reader, at))) {
        return NULL;
    }
    reader->is_first = false;
    return at;
}

static int fail_at(const struct reader *reader, struct text_position position, const char *cause,
                   struct error *err)
{
    return error_set(err, "%s, line %" PRId64 ", column %" PRId64 ": %s", reader->path,
                     position.line, position.column, cause);
}

/* After a crash, a file system may fill what it never wrote with zeroes. 1 if only those follow. */
static int only_zeroes_follow(struct text_window *window, struct error *err)
{
    for (;;) {
        while (window->at < window->end && !*window->at)
            window->at++;
        if (window->at < window->end || window->has_ended)
            return window->at == window->end;
        if (text_window_advance(window, err) < 0)
            return -1;
    }
}

static int stop_reading(struct reader *reader, struct notes *notes, struct error *err)
{
    struct text_window *window = &reader->window;
    struct text_position position = text_window_position(window, reader->scan.fault_at);
    window->at = reader->scan.fault_at;
    int has_ended = only_zeroes_follow(window, err);
    if (has_ended <= 0)
        return has_ended < 0 ? -1 : fail_at(reader, position, reader->scan.fault, err);
    if (reader->place == AFTER_ALL)
        return reader->has_event_list
                   ? 0
                   : error_set(err, "%s has no list of \"" EVENTS_KEY "\"", reader->path);
    if (!reader->event_count && position.line == 1 && position.column == 1)
        return error_set(err, "%s is empty", reader->path);
    if (!reader->event_count)
        return fail_at(reader, position, "the file is cut off before its first event", err);
    notes_add(notes,
              "%s is cut off at line %" PRId64 ", column %" PRId64
              ". The events before that were read: %" PRId64 ".",
              reader->path, position.line, position.column, reader->event_count);
    return 0;
}

/* A string that runs into zeroes was cut off, however many there are. */
static bool needs_more(const struct reader *reader)
{
    const struct text_window *window = &reader->window;
    bool is_in_zeroes = window->end - window->at >= LARGEST_ITEM && !window->end[-1];
    return reader->scan.fault_at == window->end && !window->has_ended && !is_in_zeroes;
}

static int read_items(struct reader *reader, struct notes *notes, struct error *err)
{
    struct text_window *window = &reader->window;
    for (;;) {
        reader->scan = (struct json_scan){window->end};
        window->at = json_skip_space(&reader->scan, window->at);
        const char *after = read_item(reader, window->at);
        if (LIKELY(after)) {
            window->at = after;
        } else if (!reader->scan.fault) {
            return fail_at(reader, text_window_position(window, reader->item),
                           reader->cause.message, err);
        } else if (!needs_more(reader)) {
            return stop_reading(reader, notes, err);
        } else if (window->end - window->at < LARGEST_ITEM) {
            if (text_window_advance(window, err) < 0)
                return -1;
        } else {
            return fail_at(reader, text_window_position(window, window->at),
                           "the event or field that starts here is larger than 16 MiB", err);
        }
    }
}

int trace_events_read(const char *path, const struct trace_visitor *visitor, struct notes *notes,
                      struct error *err)
{
    struct reader reader = {path, visitor};
    int result =
        text_window_open(&reader.window, path, err) < 0 ? -1 : read_items(&reader, notes, err);
    text_window_close(&reader.window);
    buffer_free(&reader.unescaped);
    free(reader.args);
    return result;
}

enum trace_form trace_head_form(struct text head)
{
    static const char passed_over[] = " \t\r\n\xef\xbb\xbf\xff\xfe";
    for (size_t i = 0; i < head.size; i++)
        if (!memchr(passed_over, head.data[i], sizeof passed_over))
            return head.data[i] == '['   ? TRACE_ARRAY
                   : head.data[i] == '{' ? TRACE_OBJECT
                                         : TRACE_NONE;
    return TRACE_NONE;
}

bool trace_head_has(struct text head, const char *mark)
{
    struct buffer wanted = {0};
    bool is_wide = text_wide_encoding(head);
    for (const char *at = mark; *at; at++)
        buffer_add(&wanted, (char[]){*at, '\0'}, is_wide && at[1] ? 2 : 1);
    bool is_found =
        head.size && wanted.size && memmem(head.data, head.size, wanted.data, wanted.size);
    buffer_free(&wanted);
    return is_found;
}

bool trace_head_has_any(struct text head, const char *const *marks)
{
    while (*marks && !trace_head_has(head, *marks))
        marks++;
    return *marks;
}
