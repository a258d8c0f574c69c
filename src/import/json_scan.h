/*
 * Finds where JSON's values end, in place. It also takes what profilers are known to write: stray
 * commas, a missing value, unknown escapes, any bytes in a string, NaN and infinity.
 */
#pragma once

#include "import/byte_runs.h"
#include "import/json_value.h"

#define JSON_MAX_DEPTH 64

struct json_scan {
    const char *end;
    const char *fault_at, *fault; /* at `end` if the text only stopped too soon */
    int depth;
    bool saw_escape;
};

#define JSON_INLINE static inline __attribute__((always_inline))

/* Each json_scan function gives the position after what it read, or NULL with the fault set. */
const char *json_scan_word(struct json_scan *scan, const char *at);
/* An array or object. */
const char *json_scan_items(struct json_scan *scan, const char *at);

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

static inline bool json_is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

JSON_INLINE const char *json_skip_space(const struct json_scan *scan, const char *at)
{
    return json_peek(scan, at) > ' ' ? at : end_of_space(at, scan->end);
}

JSON_INLINE const char *json_scan_string(struct json_scan *scan, const char *at, struct text *text)
{
    const char *first = ++at, *end = scan->end;
    while ((at = end_of_plain_text(at, end)) < end) {
        if (LIKELY(*at == '"')) {
            *text = (struct text){first, (size_t)(at - first)};
            return at + 1;
        }
        scan->saw_escape = true;
        at += MIN(end - at, 2);
    }
    return json_scan_fail(scan, end, "a string does not end");
}

JSON_INLINE const char *json_scan_digits(struct json_scan *scan, const char *at)
{
    const char *after = end_of_digits(at, scan->end);
    return after > at ? after : json_scan_fail(scan, at, "expected a digit");
}

JSON_INLINE const char *json_scan_number(struct json_scan *scan, const char *at)
{
    at = json_scan_digits(scan, at);
    if (at && json_peek(scan, at) == '.')
        at = json_scan_digits(scan, at + 1);
    if (at && UNLIKELY((json_peek(scan, at) | ' ') == 'e')) {
        char sign = json_peek(scan, ++at);
        at = json_scan_digits(scan, at + (sign == '+' || sign == '-'));
    }
    return at;
}

JSON_INLINE const char *json_scan_value(struct json_scan *scan, const char *at,
                                        struct json_value *value)
{
    const char *first = at;
    char c = json_peek(scan, at);
    if (c == '"') {
        value->kind = JSON_STRING;
        return json_scan_string(scan, at, &value->text);
    }
    if (c == '[' || c == '{') {
        value->kind = c == '[' ? JSON_ARRAY : JSON_OBJECT;
        at = json_scan_items(scan, at);
    } else {
        if (UNLIKELY(c == '-'))
            c = json_peek(scan, ++at);
        value->kind = json_is_digit(c) ? JSON_NUMBER : JSON_WORD;
        at = value->kind == JSON_NUMBER ? json_scan_number(scan, at) : json_scan_word(scan, at);
    }
    value->text = (struct text){first, at ? (size_t)(at - first) : 0};
    return at;
}

/* A key and its colon. */
JSON_INLINE const char *json_scan_key(struct json_scan *scan, const char *at, struct text *key)
{
    if (json_peek(scan, at) != '"')
        return json_scan_fail(scan, at, "expected a name in quotes");
    if (!(at = json_scan_string(scan, at, key)))
        return NULL;
    at = json_skip_space(scan, at);
    if (json_peek(scan, at) != ':')
        return json_scan_fail(scan, at, "expected a colon");
    return json_skip_space(scan, at + 1 + (json_peek(scan, at + 1) == ' '));
}

/* Kineto writes `"key": ,` for an empty description. */
JSON_INLINE const char *json_scan_member_value(struct json_scan *scan, const char *at,
                                               struct json_value *value)
{
    if (LIKELY(json_peek(scan, at) != ',' && json_peek(scan, at) != '}'))
        return json_scan_value(scan, at, value);
    *value = (struct json_value){JSON_ABSENT};
    return at;
}

/* Goes to the next item, or else to the bracket `close`. */
JSON_INLINE const char *json_scan_to_item(struct json_scan *scan, const char *at, char close,
                                          bool is_first)
{
    at = json_skip_space(scan, at);
    if (!is_first && json_peek(scan, at) != ',' && json_peek(scan, at) != close)
        return json_scan_fail(scan, at, close == '}' ? "expected , or }" : "expected , or ]");
    while (json_peek(scan, at) == ',')
        at = end_of_space(at + 1, scan->end);
    return at < scan->end ? at : json_scan_fail(scan, at, "expected more");
}

/* Writes at most `text.size` bytes, and gives their number. */
size_t json_unescape(struct text text, char *to);
