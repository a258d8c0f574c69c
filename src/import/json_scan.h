/*
 * Finds where JSON's values end, in place. It also takes what profilers are known to write: stray
 * commas, a missing value, unknown escapes, any bytes in a string, NaN and infinity.
 */
#pragma once

#include "import/json_value.h"

#define JSON_MAX_DEPTH 64

struct json_scan {
    const char *end;
    const char *fault_at, *fault; /* at `end` if the text only stopped too soon */
    bool saw_escape;
};

/* All of these give the position after what they read, or NULL with the fault set. */
const char *json_scan_value(struct json_scan *scan, const char *at, struct json_value *value);
/* A key and its colon. */
const char *json_scan_key(struct json_scan *scan, const char *at, struct text *key);
/* A member's value, which may be missing. */
const char *json_scan_member_value(struct json_scan *scan, const char *at,
                                   struct json_value *value);

static inline const char *json_scan_fail(struct json_scan *scan, const char *at, const char *fault)
{
    scan->fault_at = at;
    scan->fault = fault;
    return NULL;
}

static inline char json_peek(const struct json_scan *scan, const char *at)
{
    return at < scan->end ? *at : '\0';
}

static inline const char *json_skip_space(const struct json_scan *scan, const char *at)
{
    while (at < scan->end && (unsigned char)*at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* Goes to the next item, or else to the bracket `close`. */
static inline const char *json_scan_to_item(struct json_scan *scan, const char *at, char close,
                                            bool is_first)
{
    at = json_skip_space(scan, at);
    if (!is_first && json_peek(scan, at) != ',' && json_peek(scan, at) != close)
        return json_scan_fail(scan, at, close == '}' ? "expected , or }" : "expected , or ]");
    while (json_peek(scan, at) == ',')
        at = json_skip_space(scan, at + 1);
    return at < scan->end ? at : json_scan_fail(scan, at, "expected more");
}

/* Writes at most `text.size` bytes, and gives their number. */
size_t json_unescape(struct text text, char *to);
