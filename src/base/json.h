/* Writes JSON and places its commas. `key` is NULL inside an array and at the top. */
#pragma once

#include "base/number_set.h"

struct json {
    struct buffer *out;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);
void json_text(struct json *json, const char *key, struct text value);
/* null for NULL and for the empty string. */
void json_string(struct json *json, const char *key, const char *value);
void json_integer(struct json *json, const char *key, int64_t value);
/* null for a negative value, which the model uses for "unknown". */
void json_optional(struct json *json, const char *key, int64_t value);
/* value / 1000, exactly. */
void json_thousandths(struct json *json, const char *key, int64_t value);
/* null for what is not finite. */
void json_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
/* Every member, as an array. */
void json_number_set(struct json *json, const char *key, const struct number_set *set);
