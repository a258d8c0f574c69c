/* A JSON value that has been checked but not taken apart. Its text is borrowed. */
#pragma once

#include "base/text.h"

enum json_kind {
    JSON_ABSENT,
    JSON_WORD, /* true, false, null, and Python's and C's words for NaN and infinity */
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
};

struct json_value {
    enum json_kind kind;
    struct text text; /* a string has no quotes; an array or object has its brackets */
};

struct json_member {
    struct text key;
    struct json_value value;
};

/* Over an array's items or an object's members. Strings that it gives keep their escapes. */
struct json_walk {
    const char *at, *end;
    bool has_keys;
};

/* Any other value has no items. */
struct json_walk json_walk(struct json_value value);
/* An array's items have empty keys. */
bool json_next(struct json_walk *walk, struct json_member *member);
/* JSON_ABSENT if there is none. */
struct json_value json_find(struct json_value object, const char *key);
/* The value that a string holds, as in "[0, 1]". JSON_ABSENT if it holds none. */
struct json_value json_within(struct text text);

/* These take a number, or a string that holds one. They are false for all else, and on overflow. */
bool json_to_integer(struct json_value value, int64_t *integer);
/* Exactly, as from microseconds to ns. Further decimals are rounded. */
bool json_to_thousandths(struct json_value value, int64_t *thousandths);

static inline int64_t json_integer_or(struct json_value value, int64_t otherwise)
{
    int64_t integer;
    return value.kind != JSON_ABSENT && json_to_integer(value, &integer) ? integer : otherwise;
}
