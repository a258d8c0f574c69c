#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/decimal.h"
#include "base/escape.h"

static struct buffer *begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        buffer_add_string(json->out, ",");
    json->needs_comma = true;
    if (key) {
        escape_json(json->out, text_of(key));
        buffer_add_string(json->out, ":");
    }
    return json->out;
}

void json_begin_object(struct json *json, const char *key)
{
    buffer_add_string(begin_value(json, key), "{");
    json->needs_comma = false;
}

void json_end_object(struct json *json)
{
    buffer_add_string(json->out, "}");
    json->needs_comma = true;
}

void json_begin_array(struct json *json, const char *key)
{
    buffer_add_string(begin_value(json, key), "[");
    json->needs_comma = false;
}

void json_end_array(struct json *json)
{
    buffer_add_string(json->out, "]");
    json->needs_comma = true;
}

void json_text(struct json *json, const char *key, struct text value)
{
    escape_json(begin_value(json, key), value);
}

void json_string(struct json *json, const char *key, const char *value)
{
    if (value && *value)
        json_text(json, key, text_of(value));
    else
        json_null(json, key);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    buffer_add_decimal(begin_value(json, key), value);
}

void json_optional(struct json *json, const char *key, int64_t value)
{
    if (value < 0)
        json_null(json, key);
    else
        json_integer(json, key, value);
}

void json_thousandths(struct json *json, const char *key, int64_t value)
{
    struct buffer *out = begin_value(json, key);
    uint8_t *room = buffer_room(out, DECIMAL_ROOM);
    out->size += (size_t)(decimal_put_thousandths(room, value) - room);
}

void json_real(struct json *json, const char *key, double value)
{
    if (!__builtin_isfinite(value))
        return json_null(json, key);
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.17g", value);
    buffer_add_string(begin_value(json, key), digits);
}

void json_bool(struct json *json, const char *key, bool value)
{
    buffer_add_string(begin_value(json, key), value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
    buffer_add_string(begin_value(json, key), "null");
}

void json_number_set(struct json *json, const char *key, const struct number_set *set)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < set->count; i++)
        for (int64_t number = set->ranges[i].first; number <= set->ranges[i].last; number++)
            json_integer(json, NULL, number);
    json_end_array(json);
}
