#include "import/json_scan.h"

#include <endian.h>
#include <stddef.h>
#include <strings.h>

#include "base/macros.h"

#define EACH_BYTE 0x0101010101010101ULL

/* The lowest bit that is set lies in the first byte that matches. */
static inline uint64_t bytes_equal(uint64_t word, char byte)
{
    word ^= EACH_BYTE * (uint8_t)byte;
    return (word - EACH_BYTE) & ~word & EACH_BYTE << 7;
}

static inline const char *find_quote_or_escape(const char *at, const char *end)
{
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t found = bytes_equal(word, '"') | bytes_equal(word, '\\');
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    while (at < end && *at != '"' && *at != '\\')
        at++;
    return at;
}

static inline const char *scan_string(struct json_scan *scan, const char *at, struct text *text)
{
    const char *first = ++at, *end = scan->end;
    while ((at = find_quote_or_escape(at, end)) < end) {
        if (LIKELY(*at == '"')) {
            *text = (struct text){first, (size_t)(at - first)};
            return at + 1;
        }
        scan->saw_escape = true;
        at += MIN(end - at, 2);
    }
    return json_scan_fail(scan, end, "a string does not end");
}

static inline bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

static inline const char *scan_digits(struct json_scan *scan, const char *at)
{
    const char *first = at, *end = scan->end;
    while (at < end && is_digit(*at))
        at++;
    return at > first ? at : json_scan_fail(scan, at, "expected a digit");
}

static inline const char *scan_number(struct json_scan *scan, const char *at)
{
    at = scan_digits(scan, at);
    if (at && json_peek(scan, at) == '.')
        at = scan_digits(scan, at + 1);
    if (at && (json_peek(scan, at) | ' ') == 'e') {
        char sign = json_peek(scan, ++at);
        at = scan_digits(scan, at + (sign == '+' || sign == '-'));
    }
    return at;
}

static const char *scan_word(struct json_scan *scan, const char *at)
{
    static const char *const words[] = {"null", "true", "false", "nan", "inf", "infinity"};
    size_t size = 0;
    while ((unsigned char)((json_peek(scan, at + size) | ' ') - 'a') < 26)
        size++;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == size && strncasecmp(words[i], at, size) == 0)
            return at + size;
    return json_scan_fail(scan, json_peek(scan, at + size) ? at : at + size, "expected a value");
}

const char *json_scan_key(struct json_scan *scan, const char *at, struct text *key)
{
    if (json_peek(scan, at) != '"')
        return json_scan_fail(scan, at, "expected a name in quotes");
    if (!(at = scan_string(scan, at, key)))
        return NULL;
    at = json_skip_space(scan, at);
    if (json_peek(scan, at) != ':')
        return json_scan_fail(scan, at, "expected a colon");
    return json_skip_space(scan, at + 1);
}

static const char *scan_items(struct json_scan *scan, const char *at, int depth);

static inline const char *scan_value(struct json_scan *scan, const char *at,
                                     struct json_value *value, int depth)
{
    const char *first = at;
    char c = json_peek(scan, at);
    if (c == '"') {
        value->kind = JSON_STRING;
        return scan_string(scan, at, &value->text);
    }
    if (c == '[' || c == '{') {
        value->kind = c == '[' ? JSON_ARRAY : JSON_OBJECT;
        at = scan_items(scan, at, depth + 1);
    } else {
        at += c == '-';
        value->kind = is_digit(json_peek(scan, at)) ? JSON_NUMBER : JSON_WORD;
        at = value->kind == JSON_NUMBER ? scan_number(scan, at) : scan_word(scan, at);
    }
    value->text = (struct text){first, at ? (size_t)(at - first) : 0};
    return at;
}

/* Kineto writes `"key": ,` for an empty description. */
static inline const char *scan_member_value(struct json_scan *scan, const char *at,
                                            struct json_value *value, int depth)
{
    if (LIKELY(json_peek(scan, at) != ',' && json_peek(scan, at) != '}'))
        return scan_value(scan, at, value, depth);
    *value = (struct json_value){JSON_ABSENT};
    return at;
}

static const char *scan_items(struct json_scan *scan, const char *at, int depth)
{
    if (depth > JSON_MAX_DEPTH)
        return json_scan_fail(scan, at, "the brackets are nested too deeply");
    char close = *at++ == '[' ? ']' : '}';
    struct json_member member;
    for (bool is_first = true; at && (at = json_scan_to_item(scan, at, close, is_first));
         is_first = false) {
        if (*at == close)
            return at + 1;
        if (close == ']')
            at = scan_value(scan, at, &member.value, depth);
        else if ((at = json_scan_key(scan, at, &member.key)))
            at = scan_member_value(scan, at, &member.value, depth);
    }
    return NULL;
}

const char *json_scan_value(struct json_scan *scan, const char *at, struct json_value *value)
{
    return scan_value(scan, at, value, 0);
}

const char *json_scan_member_value(struct json_scan *scan, const char *at, struct json_value *value)
{
    return scan_member_value(scan, at, value, 0);
}

/* The value of \uXXXX, or -1. */
static int32_t code_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = (at[i] | ' ') - 'a';
        if (!is_digit(at[i]) && (letter < 0 || letter > 5))
            return -1;
        unit = unit * 16 + (is_digit(at[i]) ? at[i] - '0' : letter + 10);
    }
    return unit;
}

static char *put_utf8(char *to, int32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return to;
}

size_t json_unescape(struct text text, char *to)
{
    static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    const char *at = text.data, *end = at + text.size, *first = to, *known;
    while (at < end) {
        int32_t point = code_unit(at, end);
        if (point >= 0) {
            at += 6;
            int32_t low = point >> 10 == 0xd800 >> 10 ? code_unit(at, end) : -1;
            if (low >= 0xdc00 && low < 0xe000) {
                point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
                at += 6;
            }
            to = put_utf8(to, point);
        } else if (*at == '\\' && end - at > 1 &&
                   (known = memchr(written, at[1], sizeof written - 1))) {
            *to++ = meant[known - written];
            at += 2;
        } else {
            *to++ = *at++;
        }
    }
    return (size_t)(to - first);
}
