/*
 * Chrome's trace events, one at a time, from a bare array or from an object's `traceEvents`.
 * The file may be gzip or UTF-16. Texts last until the callback returns.
 */
#pragma once

#include "base/error.h"
#include "import/json_value.h"
#include "model/notes.h"

/* Its strings, and those directly in `args`, have their escapes undone. */
struct trace_event {
    char phase; /* "ph", or 0 */
    struct text name, category;
    struct json_value pid, tid, id; /* numbers or strings */
    bool has_time, has_duration;    /* "ts" and "dur", each a number or a string */
    int64_t time_ns, duration_ns;   /* within a quarter of int64_t's range; may be negative */
    const struct json_member *args;
    size_t arg_count;
};

/* A callback that fails gives only the cause: the reader adds the file and line. */
struct trace_visitor {
    int (*event)(void *context, const struct trace_event *event, struct error *err);
    /* The other members of the outer object, before or after the events. May be NULL. */
    int (*field)(void *context, const struct json_member *field, struct error *err);
    void *context;
};

/* A file that was cut off gives its whole events, and a note. */
int trace_events_read(const char *path, const struct trace_visitor *visitor, struct notes *notes,
                      struct error *err);

enum trace_form { TRACE_NONE, TRACE_ARRAY, TRACE_OBJECT };

/* How a file begins. Only the first bracket is checked, so ask for marks too. */
enum trace_form trace_head_form(struct text head);
/* Whether the head holds this ASCII string, in UTF-8 or UTF-16. */
bool trace_head_has(struct text head, const char *mark);

/* JSON_ABSENT if there is none. */
static inline struct json_value trace_arg(const struct trace_event *event, const char *key)
{
    struct text wanted = text_of(key);
    for (size_t i = 0; i < event->arg_count; i++)
        if (text_equal(event->args[i].key, wanted))
            return event->args[i].value;
    return (struct json_value){JSON_ABSENT};
}
/* The same for a list that ends with NULL. */
bool trace_head_has_any(struct text head, const char *const *marks);
