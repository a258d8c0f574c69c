#include "import/json_value.h"

#include "base/macros.h"
#include "import/json_scan.h"

#define LARGEST_EXPONENT 400

struct json_walk json_walk(struct json_value value)
{
    if (value.kind != JSON_ARRAY && value.kind != JSON_OBJECT)
        return (struct json_walk){0};
    return (struct json_walk){value.text.data + 1, value.text.data + value.text.size,
                              value.kind == JSON_OBJECT};
}

bool json_next(struct json_walk *walk, struct json_member *member)
{
    if (!walk->at)
        return false;
    struct json_scan scan = {walk->end};
    const char *at = json_scan_to_item(&scan, walk->at, '\0', true);
    member->key = (struct text){0};
    if (at && walk->has_keys)
        at = json_scan_key(&scan, at, &member->key);
    walk->at = at && *at != ']' ? json_scan_member_value(&scan, at, &member->value) : NULL;
    return walk->at;
}

struct json_value json_find(struct json_value object, const char *key)
{
    struct json_walk walk = json_walk(object);
    for (struct json_member member; json_next(&walk, &member);)
        if (text_equal(member.key, text_of(key)))
            return member.value;
    return (struct json_value){JSON_ABSENT};
}

struct json_value json_within(struct text text)
{
    struct json_value value = {JSON_ABSENT};
    if (!text.size)
        return value;
    struct json_scan scan = {text.data + text.size};
    const char *after = json_scan_value(&scan, json_skip_space(&scan, text.data), &value);
    return after && json_skip_space(&scan, after) == scan.end ? value
                                                              : (struct json_value){JSON_ABSENT};
}

static int parse_exponent(const char *at, const char *end)
{
    bool is_negative = *at == '-';
    int exponent = 0;
    for (at += *at == '-' || *at == '+'; at < end; at++)
        exponent = MIN(exponent * 10 + (*at - '0'), LARGEST_EXPONENT);
    return is_negative ? -exponent : exponent;
}

/* What nearly all numbers are: a few digits, which cannot overflow, and no more decimals than fit.
 */
static inline bool plain_to_scaled(struct text text, int64_t places, int64_t *result)
{
    const char *at = text.data, *end = at + text.size;
    uint64_t digits = 0;
    for (; at < end && json_is_digit(*at); at++)
        digits = digits * 10 + (unsigned)(*at - '0');
    if (at - text.data > 19 - places)
        return false;
    if (at < end && *at == '.')
        for (at++; at < end && places && json_is_digit(*at); at++, places--)
            digits = digits * 10 + (unsigned)(*at - '0');
    for (; places; places--)
        digits *= 10;
    if (at < end || digits > INT64_MAX)
        return false;
    *result = (int64_t)digits;
    return true;
}

/* The number times ten to the power of `places`. */
static bool to_scaled(struct json_value value, int64_t places, int64_t *result)
{
    if (value.kind == JSON_STRING)
        value = json_within(value.text);
    if (value.kind != JSON_NUMBER)
        return false;
    const char *at = value.text.data, *end = at + value.text.size;
    bool is_negative = *at == '-', is_fraction = false;
    uint64_t digits = 0;
    int first_dropped = -1;
    for (at += is_negative; at < end; at++) {
        unsigned digit = (unsigned char)*at - (unsigned)'0';
        if (LIKELY(digit < 10 && digits < UINT64_MAX / 10 - 1)) {
            digits = digits * 10 + digit;
            places -= is_fraction;
        } else if (digit < 10) {
            first_dropped = first_dropped < 0 ? (int)digit : first_dropped;
            places += !is_fraction;
        } else if (*at == '.') {
            is_fraction = true;
        } else {
            places += parse_exponent(at + 1, end);
            break;
        }
    }
    for (; places > 0 && digits; places--)
        if (__builtin_mul_overflow(digits, 10, &digits))
            return false;
    for (; places < 0; places++, digits /= 10)
        first_dropped = (int)(digits % 10);
    if (digits > (uint64_t)INT64_MAX - (first_dropped >= 5))
        return false;
    digits += first_dropped >= 5;
    *result = is_negative ? -(int64_t)digits : (int64_t)digits;
    return true;
}

bool json_to_integer(struct json_value value, int64_t *integer)
{
    return (value.kind == JSON_NUMBER && plain_to_scaled(value.text, 0, integer)) ||
           to_scaled(value, 0, integer);
}

bool json_to_thousandths(struct json_value value, int64_t *thousandths)
{
    return (value.kind == JSON_NUMBER && plain_to_scaled(value.text, 3, thousandths)) ||
           to_scaled(value, 3, thousandths);
}
